-- Reads the head of the input, and defines the time of the whole batch, in Unix
-- microseconds. position is that of the next byte to decode.

local batchTime, deadline, position = read('<dd', input)
local callersClock = batchTime ~= NO_TIME
if not callersClock then
  local time = call('TIME')
  batchTime = time[1] * 1e6 + time[2]
end
local late = deadline ~= NO_TIME and batchTime > deadline -- its callers have given up
