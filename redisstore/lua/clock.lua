-- Reads the head of the input, and defines the time of the whole batch, in Unix
-- microseconds. position is that of the next byte to decode. The first stateCount of
-- KEYS are read at the start; the rest are those of books.lua.

local batchTime, deadline, stateCount, position = read('<ddH', input)
local callersClock = batchTime ~= NO_TIME
if not callersClock then
  local time = call('TIME')
  batchTime = time[1] * 1e6 + time[2]
end
local late = deadline ~= NO_TIME and batchTime > deadline -- its callers have given up
