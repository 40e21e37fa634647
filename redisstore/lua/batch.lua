#!lua
-- The first line makes Redis refuse the script before it starts, and not half
-- way through, when it is out of memory or has become a replica.
--
-- The script carries out a batch of operations; wire.go describes the bytes.
-- script.go fills in the included files, and the names in capitals that are not
-- defined here. Tables, closures and calls are most of what Lua costs, and all
-- are made anew on each run, so figures are passed as plain values.

--include arith

-- An algorithm is one function:
--
--   action, amount, detail,  kind, count, period, capacity, options,  now,  expiry, at, and the figures of state
--   -> outcome, delay or retry, room, grows, reset,  change in usage, receipt,  expiry, and the figures of state,  commit
--
-- grows is how long until there is more room, and reset until there is all of it.
-- There are four figures, or five beside a sorted set. The state is stored only
-- if usage changed. A charge writes nothing itself: what it must write to the
-- set, it returns as the function commit.
local function algorithm(kind)
  if kind <= LEAKY_BUCKET then
    --include bucket
  elseif kind == FIXED_WINDOW then
    --include window
  elseif kind == SLIDING_COUNTER then
    --include counter
  elseif kind == CONCURRENCY then
    --include slots
  elseif kind == RECORD then
    --include record
  else
    --include log
  end
end

local KEYS, input, call, pack, read = KEYS, ARGV[1], redis.call, struct.pack, struct.unpack
local now, position = read('<d', input)
local callersClock = now >= 0
if not callersClock then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- Every key is read at the start and written, if it changed, at the end. A
-- changed key has a deadline: when its TTL is to end, or minus that if it does
-- already, or 0 to delete it. A sorted set's is true, for "the same as its state's".
local stored, deadlines, algorithms = call('MGET', unpack(KEYS)), {false}, {false}

-- While a request with several charges is undecided, the journal has each key
-- that it touched, with the value and deadline that it had.
local journal, journaled

-- apply runs an algorithm on one key. It returns the algorithm's first seven
-- results and its commit, or UNAVAILABLE if the state is corrupt.
local function apply(key, action, amount, detail, kind, count, period, capacity, options)
  if count == 0 then return action <= TAKE and NEVER or ALLOWED, 0, 0, 0, 0, 0 end
  local value, time, set = stored[key], now, options and options.set
  if journaled then
    journal[journaled + 1], journal[journaled + 2], journal[journaled + 3] = key, value, deadlines[key] or false
    journaled = journaled + 3
  end

  local format, sound, sum, grain, was, at, a, b, c, d, e = set and LONG_STATE or STATE, true, 0, 0, 0, 0, 0, 0, 0, 0, 0
  if value then
    if #value == (set and LONG_STATE_BYTES or STATE_BYTES) then sum, grain, was, at, a, b, c, d, e = read(format, value) else sum = -1 end
    if not set then e = 0 end
    sound = sum == (grain + was + at + a + b + c + d + e) % 251 and grain < 40
    if at > time then
      if at - time <= SMALL_STEP or callersClock then
        time = at
      elseif sound then -- move to the new time, usage and all
        grain, was, at, d = 0, was - (at - time), time, set and d + (at - time) or d
        stored[key] = pack(format, (was + at + a + b + c + d + e) % 251, grain, was, at, a, b, c, d, e)
        deadlines[key] = was - was % TTL_STEP + TTL_STEP
        if set then deadlines[key + 1] = true end
      end
    end
  end

  local step = algorithms[kind]
  if not step then
    step = algorithm(kind)
    algorithms[kind] = step
  end
  local outcome, wait, room, grows, reset, change, receipt, expiry, commit
  if sound and not set then
    outcome, wait, room, grows, reset, change, receipt, expiry, a, b, c, d =
      step(action, amount, detail, kind, count, period, capacity, options, time, was, at, a, b, c, d)
  elseif sound then -- the sorted set may be missing, or not be ours
    sound, outcome, wait, room, grows, reset, change, receipt, expiry, a, b, c, d, e, commit =
      pcall(step, action, amount, detail, kind, count, period, capacity, options, time, was, at, a, b, c, d, e)
  end
  if not sound then
    -- The usage that is lost would have lapsed by then, so the key is let go.
    local longest = kind == CONCURRENCY and 60e6 or period * (kind <= LEAKY_BUCKET and capacity / count or 2)
    call('PEXPIRE', KEYS[key], string.format('%d', longest / 1000 + 1), 'LT')
    return UNAVAILABLE
  elseif change == 0 then
    return outcome, wait, room, grows, reset, change, receipt, commit
  end

  -- The expiry in the value decides, and the TTL only frees memory. Moving it
  -- triples the cost of a write, so it is rounded up to 2^grain steps: one, or
  -- for an expiry that creeps forward, as many as the state has to live.
  local unit = TTL_STEP * 2^grain
  local deadline = was - was % unit + unit
  local stands = value and expiry < deadline and expiry >= deadline - unit
  if expiry <= time then
    stored[key], deadlines[key], stands = false, 0, false
  else
    if not stands then
      local creeps = expiry > was and expiry - was < was - time and expiry - time > TTL_STEP
      grain = creeps and select(2, math.frexp((expiry - time) / TTL_STEP)) - 1 or 0
      unit = TTL_STEP * 2^grain
      deadlines[key] = expiry - expiry % unit + unit
    elseif not deadlines[key] then
      deadlines[key] = -deadline
    end
    stored[key] = pack(format, (grain + expiry + time + a + b + c + d + e) % 251, grain, expiry, time, a, b, c, d, e)
  end
  if set and (commit or amount < 0 or not stands) then deadlines[key + 1] = true end -- it may have been made anew
  return outcome, wait, room, grows, reset, change, receipt, commit
end

local answers, answered, size = {false}, 0, #input
local givenOptions, withRecords, commits
local verdict -- on the latest request
local first, before, refused -- of a request with several charges: its position, and the answers before it

while position <= size do
  local start, action, key, amount, detail, kind, count, period, capacity, options = position
  action, key, amount, detail, kind, count, period, capacity, position = read('<BHddBddd', input, position)
  local more, records, follows, extra = false, false, false, 0
  if action >= FOLLOWS then
    if action >= MORE then action, more = action - MORE, true end
    if action >= HAS_OPTIONS then
      givenOptions = givenOptions or {}
      action, options = action - HAS_OPTIONS, givenOptions
      extra, options.buckets, options.withheld, options.age, options.warmup, options.ends, position = read('<dBdddBc0', input, position)
      options.set = kind >= SLIDING_LOG and KEYS[key + 1]
    end
    if action >= HAS_RECORDS then action, records = action - HAS_RECORDS, true end
    if action >= FOLLOWS then action, follows = verdict == ALLOWED and action - FOLLOWS or JUDGE, true end
    if more and not journaled and not refused then
      first, before, journaled, journal = start, answered, 0, journal or {}
    end
  end
  if refused then action = JUDGE end

  local outcome, wait, room, grows, reset, change, receipt, commit
  if extra > 0 then -- at most half of what the cost leaves
    outcome, wait, room = apply(key, JUDGE, amount, detail, kind, count, period, capacity, options)
    extra = action == TAKE and outcome == ALLOWED and math.min(extra, math.floor(math.max(room - amount, 0) / 2)) or 0
  end
  if extra > 0 then
    room, grows, reset, change, receipt, commit = select(3, apply(key, AMEND, amount + extra, 0, kind, count, period, capacity, options))
  elseif not records then
    outcome, wait, room, grows, reset, change, receipt, commit = apply(key, action, amount, detail, kind, count, period, capacity, options)
  else
    local flags, banKey, banSpan, holdKey, span
    flags, banKey, banSpan, holdKey, span, position = read('<BHdHd', input, position)
    if action == RESET then
      stored[key], deadlines[key], stored[banKey], deadlines[banKey] = false, 0, false, 0
      if options and options.set then deadlines[key + 1] = true end
      outcome = ALLOWED
    else
      withRecords = withRecords or (function()
        --include hold
      end)()
      outcome, wait, room, grows, reset, change, receipt, commit =
        withRecords(key, action, amount, detail, kind, count, period, capacity, options, flags, banKey, banSpan, holdKey, span)
    end
  end
  if not room then wait, room, grows, reset, change = 0, 0, 0, 0, 0 end
  answered = answered + 1
  answers[answered] = pack(ANSWER, outcome, room > 0 and room or 0, wait, grows, reset, change > 0 and receipt or 0)
  if extra > 0 then answers[answered] = pack('<Bd', EXTRA, extra) .. answers[answered] end

  if refused then -- the rest of its charges are only judged
    refused = more
  elseif not journaled then
    if not follows then verdict = outcome end
    if commit then commit() end
  elseif outcome == ALLOWED then
    if commit then
      commits = commits or {}
      commits[#commits + 1] = commit
    end
    if not more then
      for i = 1, commits and #commits or 0 do commits[i]() end
      verdict, journaled, commits = outcome, nil, nil
    end
  else
    if start > first then -- undo the request, and go over it again
      for i = journaled, 3, -3 do stored[journal[i - 2]], deadlines[journal[i - 2]] = journal[i - 1], journal[i] end
      position, answered = first, before
    end
    verdict, refused, journaled, commits = outcome, true, nil, nil
  end
end

-- Other callers' clocks may be behind this one's, so their keys get a minute more.
local set, touch, origin, last, ttl = 'PXAT', 'PEXPIREAT', 0, nil, nil
if callersClock then set, touch, origin = 'PX', 'PEXPIRE', now - 60e6 end
for key = 1, #KEYS do
  local deadline = deadlines[key]
  if deadline == true then deadline = deadlines[key - 1] and math.abs(deadlines[key - 1]) end
  if deadline == 0 then
    call('UNLINK', KEYS[key])
  elseif deadline and deadline < 0 then
    call('SETRANGE', KEYS[key], '0', stored[key])
  elseif deadline then
    if deadline ~= last then last, ttl = deadline, string.format('%d', (deadline - origin) / 1000) end
    if deadlines[key] == true then call(touch, KEYS[key], ttl) else call('SET', KEYS[key], stored[key], set, ttl) end
  end
end
return answered == 1 and answers[1] or table.concat(answers)
