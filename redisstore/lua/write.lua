-- Writes every key that has changed to Redis.

local ttlOption, expireCommand, origin = 'PXAT', 'PEXPIREAT', 0
if callersClock then -- other callers' clocks may be behind this one's, so keys get a minute more
  ttlOption, expireCommand, origin = 'PX', 'PEXPIRE', batchTime - 60e6
end

local names = KEYS
local formatted, milliseconds -- the last TTL and its text, which the next key often shares
for key = 1, #names do
  local ttl = ttls[key]
  if ttl == KEEP_TTL then
    call('SETRANGE', names[key], '0', values[key])
  elseif ttl == DELETE then
    call('UNLINK', names[key])
  elseif ttl then
    if ttl ~= formatted then
      formatted, milliseconds = ttl, string.format('%d', (ttl - origin) / 1000)
    end
    if values[key] then
      call('SET', names[key], values[key], ttlOption, milliseconds)
    else -- a sorted set, whose members are written already
      call(expireCommand, names[key], milliseconds)
    end
  end
end
