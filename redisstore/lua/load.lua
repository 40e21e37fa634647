-- Unpacks the state of key into the variables below, which are 0 for a new key.
-- setKey is the number of its sorted set, or false, and isWindow says that it is a
-- fixed window's. docs/reference/redis.md has the format.

if journal then
  --include journal
  if setKey then
    local key = setKey
    --include journal
  end
end

local value = values[key]
local format = setKey and LONG_STATE or STATE
local sound = true -- mete wrote it, as far as can be told
local now = batchTime -- for this key, whose time never goes back
local grain = 0 -- of its TTL: see save.lua
local expiry, writtenAt = 0, 0
local figure1, figure2, figure3, figure4, figure5 = 0, 0, 0, 0, 0 -- each algorithm names its own

if value then
  local checksum
  if #value ~= (setKey and LONG_STATE_BYTES or STATE_BYTES) then
    checksum = false
  elseif setKey then
    checksum, grain, expiry, writtenAt, figure1, figure2, figure3, figure4, figure5 = read(format, value)
  else
    checksum, grain, expiry, writtenAt, figure1, figure2, figure3, figure4 = read(format, value)
  end
  local sum = grain + expiry + writtenAt + figure1 + figure2 + figure3 + figure4 + figure5
  sound = checksum == sum % CHECKSUM_MODULUS and grain <= MAX_GRAIN

  if writtenAt > now then -- the clock has gone back
    local stepBack = writtenAt - now
    local isRecorded = isWindow and figure4 == 1 -- its expiry names its period, and must stay
    if stepBack <= SMALL_STEP or callersClock or isRecorded then
      now = writtenAt
    elseif sound then -- too far to wait out, so the state moves to the new time, usage and all
      grain, expiry, writtenAt = 0, expiry - stepBack, now
      if setKey then figure4 = figure4 + stepBack end -- how far the set's times are ahead
      sum = expiry + now + figure1 + figure2 + figure3 + figure4 + figure5
      values[key] = pack(format, sum % CHECKSUM_MODULUS, 0, expiry, now, figure1, figure2, figure3, figure4, figure5)
      ttls[key] = expiry - expiry % TTL_STEP + TTL_STEP
      if setKey then ttls[setKey] = ttls[key] end
    end
  end
end
local oldExpiry = expiry
