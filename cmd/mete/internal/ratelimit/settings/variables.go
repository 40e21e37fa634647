package settings

// A variable is one row of the table.
type variable struct {
	name     string
	fallback string // what an unset variable is read as
	read     reader
}

// variables lists every variable of envoyproxy/ratelimit. A row reads its variable
// into s, or warns that it does nothing, or stops the start. A warning will do
// only where answers and security stay the same.
func (s *Settings) variables() []variable {
	var (
		noStatsD = s.warn("mete sends no StatsD; set USE_STATSD=false and USE_PROMETHEUS=true")
		noTags   = s.warn("mete adds no tags; have Prometheus add labels as it scrapes")
		noTraces = s.warn("mete sends no traces")
		oneRedis = s.warn("limits by the second are counted in REDIS_URL's Redis, with all others")
		ownPool  = s.warn("mete manages its own connections to Redis")
		ownWait  = s.warn("a decision waits METE_STORE_TIMEOUT for Redis, and is then made by this node's share")
		noWait   = s.warn("mete starts without waiting for Redis")
		ownCache = s.warn("mete expires its keys, and remembers exhausted ones, by itself")
		noIAM    = stop("mete cannot sign in to Redis by IAM; use REDIS_AUTH or REDIS_AUTH_FILE")
	)
	d := &s.Decisions
	return []variable{
		{"HOST", "0.0.0.0", host(&s.HTTP.Host)},
		{"PORT", "8080", number(&s.HTTP.Port)},
		{"DEBUG_HOST", "0.0.0.0", host(&s.Debug.Host)},
		{"DEBUG_PORT", "6070", number(&s.Debug.Port)},
		{"GRPC_HOST", "0.0.0.0", host(&s.GRPC.Host)},
		{"GRPC_PORT", "8081", number(&s.GRPC.Port)},
		{"GRPC_UDS", "", text(&s.GRPC.Socket)},
		{"GRPC_MAX_CONNECTION_AGE", "24h", duration(&s.GRPC.MaxAge)},
		{"GRPC_MAX_CONNECTION_AGE_GRACE", "1h", duration(&s.GRPC.MaxAgeGrace)},
		{"GRPC_MAX_CONCURRENT_STREAMS", "0", number(&s.GRPC.MaxStreams)},
		{"GRPC_SERVER_USE_TLS", "false", flag(&s.GRPC.UseTLS)},
		{"GRPC_SERVER_TLS_CERT", "", file(&s.GRPC.Cert)},
		{"GRPC_SERVER_TLS_KEY", "", file(&s.GRPC.Key)},
		{"GRPC_CLIENT_TLS_CACERT", "", file(&s.GRPC.ClientCA)},
		{"GRPC_CLIENT_TLS_SAN", "", text(&s.GRPC.ClientSAN)},

		{"LOG_LEVEL", "warn", oneOf(&s.LogLevel, logLevels)},
		{"LOG_FORMAT", "text", text(&s.LogFormat)},

		{"FORCE_START_WITHOUT_INITIAL_CONFIG", "false", flag(&s.Health.WithoutConfig)},
		{"HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED", "false", flag(&s.Health.NeedsDomain)},
		{"REDIS_HEALTH_CHECK_ACTIVE_CONNECTION", "false", flag(&s.Health.NeedsRedis)},
		{"REDIS_HEALTH_CHECK_PING_INTERVAL", "0", duration(&s.Health.PingInterval)},
		{"REDIS_HEALTH_CHECK_FAILURE_THRESHOLD", "", ownPool},

		{"CONFIG_TYPE", "FILE", oneOf(&s.UseXDS, map[string]bool{"file": false, "grpc_xds_sotw": true})},
		{"MERGE_DOMAIN_CONFIG", "false", flag(&s.MergeDomains)},
		{"RUNTIME_ROOT", "/srv/runtime_data/current", text(&s.Folder.Root)},
		{"RUNTIME_SUBDIRECTORY", "", text(&s.Folder.Subdirectory)},
		{"RUNTIME_APPDIRECTORY", "config", text(&s.Folder.AppDirectory)},
		{"RUNTIME_IGNOREDOTFILES", "false", flag(&s.Folder.IgnoreDotFiles)},
		{"RUNTIME_WATCH_ROOT", "true", flag(&s.Folder.WatchRoot)},

		{"CONFIG_GRPC_XDS_SERVER_URL", "localhost:18000", text(&s.XDS.URL)},
		{"CONFIG_GRPC_XDS_NODE_ID", "default", text(&s.XDS.NodeID)},
		{"CONFIG_GRPC_XDS_NODE_METADATA", "", metadata(&s.XDS.NodeMetadata)},
		{"CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS", "", pairs(&s.XDS.Headers)},
		{"CONFIG_GRPC_XDS_SERVER_USE_TLS", "false", flag(&s.XDS.UseTLS)},
		{"CONFIG_GRPC_XDS_CLIENT_TLS_CERT", "", file(&s.XDS.Cert)},
		{"CONFIG_GRPC_XDS_CLIENT_TLS_KEY", "", file(&s.XDS.Key)},
		{"CONFIG_GRPC_XDS_SERVER_TLS_CACERT", "", file(&s.XDS.ServerCA)},
		{"CONFIG_GRPC_XDS_SERVER_TLS_SAN", "", text(&s.XDS.ServerSAN)},
		{"CONFIG_GRPC_XDS_SERVER_CONNECT_RETRY_INTERVAL", "3s", duration(&s.XDS.ConnectRetry)},
		{"XDS_CLIENT_BACKOFF_INITIAL_INTERVAL", "10s", duration(&s.XDS.FirstBackoff)},
		{"XDS_CLIENT_BACKOFF_MAX_INTERVAL", "60s", duration(&s.XDS.MaxBackoff)},
		{"XDS_CLIENT_BACKOFF_JITTER", "true", flag(&s.XDS.Jitter)},
		{"XDS_CLIENT_BACKOFF_RANDOM_FACTOR", "0.5", factor(&s.XDS.BackoffFactor)},
		{"XDS_CLIENT_MAX_MSG_SIZE_IN_BYTES", "0", number(&s.XDS.MaxMessage)},

		{"SHADOW_MODE", "false", flag(&d.Shadow)},
		{"QUOTA_MODE", "false", flag(&d.Quota)},
		{"STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT", "false", flag(&d.AllOrNothing)},
		{"RESPONSE_DYNAMIC_METADATA", "false", flag(&d.DynamicMetadata)},
		{"USE_CALENDAR_MONTH_RATE_LIMIT", "false", flag(&d.CalendarMonth)},
		// YEAR_RATE_LIMIT_START_MONTH means nothing without this one.
		{"USE_CALENDAR_YEAR_RATE_LIMIT", "false", stop("mete's years have 365 days, counted from 1970")},
		{"WEEK_RATE_LIMIT_RESET_DAY", "Thursday", oneOf(&d.MondayWeeks, map[string]bool{"thursday": false, "monday": true})},
		{"LIMIT_RESPONSE_HEADERS_ENABLED", "false", flag(&d.ResponseHeaders.Enabled)},
		{"LIMIT_LIMIT_HEADER", "RateLimit-Limit", text(&d.ResponseHeaders.Limit)},
		{"LIMIT_REMAINING_HEADER", "RateLimit-Remaining", text(&d.ResponseHeaders.Remaining)},
		{"LIMIT_RESET_HEADER", "RateLimit-Reset", text(&d.ResponseHeaders.Reset)},
		{"LIMIT_PER_UNIT_HEADERS_ENABLED", "false", flag(&d.PerUnitHeaders)},
		{"LIMIT_REQUEST_HEADERS_ENABLED", "false", flag(&d.RequestHeaders.Enabled)},
		{"LIMIT_REQUEST_LIMIT_HEADER", "RateLimit-Limit", text(&d.RequestHeaders.Limit)},
		{"LIMIT_REQUEST_REMAINING_HEADER", "RateLimit-Remaining", text(&d.RequestHeaders.Remaining)},
		{"LIMIT_REQUEST_RESET_HEADER", "RateLimit-Reset", text(&d.RequestHeaders.Reset)},

		{"DISABLE_STATS", "false", flag(&s.Stats.Disabled)},
		{"USE_PROMETHEUS", "false", flag(&s.Stats.Prometheus)},
		{"PROMETHEUS_ADDR", ":9090", address(&s.Stats.Address)},
		{"PROMETHEUS_PATH", "/metrics", text(&s.Stats.Path)},
		{"PROMETHEUS_MAPPER_YAML", "", file(&s.Stats.MapperFile)},
		{"PROMETHEUS_RESPONSE_TIME_AS_MILLISECONDS", "false", flag(&s.Stats.Milliseconds)},
		{"SANITIZE_DESCRIPTOR_METRIC_DOTS", "false", flag(&s.Stats.SanitizeDots)},
		{"NEAR_LIMIT_RATIO", "0.8", ratio(&s.Stats.NearLimitRatio)},
		{"USE_STATSD", "true", noStatsD},
		{"USE_DOG_STATSD", "", noStatsD},
		{"USE_DOG_STATSD_MOGRIFIERS", "", noStatsD},
		{"STATSD_HOST", "", noStatsD},
		{"STATSD_PORT", "", noStatsD},
		{"STATS_FLUSH_INTERVAL", "", s.warn("each scrape has the current counts")},
		{"EXTRA_TAGS", "", noTags},
		{"TRACING_ENABLED", "", noTraces},
		{"TRACING_SERVICE_NAME", "", noTraces},
		{"TRACING_SERVICE_NAMESPACE", "", noTraces},
		{"TRACING_SERVICE_INSTANCE_ID", "", noTraces},
		{"TRACING_EXPORTER_PROTOCOL", "", noTraces},
		{"TRACING_SAMPLING_RATE", "", noTraces},

		// The MEMCACHE_* variables mean nothing without this one.
		{"BACKEND_TYPE", "redis", only("redis", "mete keeps usage in Redis or Valkey, and not in Memcached")},
		{"CACHE_KEY_PREFIX", "", text(&s.Redis.KeyPrefix)},
		{"EXPIRATION_JITTER_MAX_SECONDS", "", ownCache},
		{"LOCAL_CACHE_SIZE_IN_BYTES", "", ownCache},
		{"REDIS_URL", "/var/run/nutcracker/ratelimit.sock", secret(&s.Redis.addresses)},
		{"REDIS_TYPE", "single", oneOf(&s.Redis.layout, layouts)},
		{"REDIS_SOCKET_TYPE", "unix", oneOf(&s.Redis.onSocket, map[string]bool{"unix": true, "tcp": false})},
		{"REDIS_AUTH", "", secret(&s.Redis.auth)},
		{"REDIS_AUTH_FILE", "", file(&s.Redis.authFile)},
		{"REDIS_SENTINEL_AUTH", "", secret(&s.Redis.sentinelAuth)},
		{"REDIS_TLS", "false", flag(&s.Redis.useTLS)},
		{"REDIS_TLS_CACERT", "", file(&s.Redis.ca)},
		{"REDIS_TLS_CLIENT_CERT", "", file(&s.Redis.cert)},
		{"REDIS_TLS_CLIENT_KEY", "", file(&s.Redis.key)},
		{"REDIS_TLS_SKIP_HOSTNAME_VERIFICATION", "false", flag(&s.Redis.anyName)},
		// REDIS_AWS_IAM_* mean nothing without the first of these.
		{"REDIS_AWS_IAM_AUTH", "", noIAM},
		{"REDIS_GCP_IAM_AUTH", "", noIAM},
		// Nor do REDIS_PERSECOND_* without this one.
		{"REDIS_PERSECOND", "", oneRedis},
		{"REDIS_POOL_SIZE", "", ownPool},
		{"REDIS_POOL_ON_EMPTY_BEHAVIOR", "", ownPool},
		{"REDIS_PIPELINE_WINDOW", "", ownPool},
		{"REDIS_PIPELINE_LIMIT", "", ownPool},
		{"REDIS_CLUSTER_PIPELINE_PARALLELISM", "", ownPool},
		{"REDIS_MAX_INFLIGHT", "", ownPool},
		{"REDIS_TCP_KEEPALIVE", "", ownPool},
		{"REDIS_TCP_USER_TIMEOUT", "", ownPool},
		{"REDIS_CLOSE_CONNECTION_ON_READONLY_ERROR", "", ownPool},
		{"REDIS_TIMEOUT", "", ownWait},
		{"REDIS_IO_TIMEOUT", "", ownWait},
		{"REDIS_STARTUP_INITIAL_INTERVAL", "", noWait},
		{"REDIS_STARTUP_MAX_INTERVAL", "", noWait},
		{"REDIS_STARTUP_MAX_ELAPSED_TIME", "", noWait},
	}
}
