-- Warm-up is a token bucket on a slowed clock: in the k-th tenth of the warm-up
-- it runs at (5+k)/15 of real time. cold is how much of it is still to go.
--
-- Time is counted in ticks, 15 to the microsecond at full speed. Ticks would
-- outgrow a double, so spans are counted as microseconds less the ticks missed.
--
-- This block of bucket.lua sets drained, drainedPart, cold and drainTime.
--
-- Invariant: the bucket's own, with T read off the slowed clock.

local tenth = warmup / 10

-- missed is how many ticks short of full speed the warm-up is after so many microseconds.
local function missed(time)
  local tenths = math.min(math.floor(time / tenth), 10)
  return tenth * (10 * tenths - tenths * (tenths - 1) / 2) + (time - tenths * tenth) * (10 - tenths)
end

local elapsed = now - writtenAt
local warmedBefore = math.max(warmup - cold, 0)
local missedTicks = missed(warmedBefore + elapsed) - missed(warmedBefore)
local oddTicks = -missedTicks % 15 -- those beyond whole microseconds
local units, parts = muldiv(count, elapsed - (missedTicks + oddTicks) / 15, period)
local oddUnits, oddParts = muldiv(count, oddTicks, scale)
parts = 15 * parts + oddParts
drained = units + oddUnits + math.floor(parts / scale)
drainedPart = parts % scale

cold = math.max(math.min(cold, warmup) - elapsed, 0)
local warmed = isNew and 0 or warmup - cold

function drainTime(whole, part, count, period)
  if whole < 0 then return 0 end
  local time, remainder = muldiv(whole, period, count) -- at full speed
  local ticks, rest = muldiv(remainder, 15, count)
  ticks = ticks + math.ceil((rest + part) / count) - missed(warmed)
  if time > warmup then -- it outlasts the warm-up
    return math.min(time + math.ceil((ticks + missed(warmup)) / 15), MAX_WAIT)
  end
  ticks = ticks + 15 * (warmed + time) -- since the warm-up began
  local tenths = math.floor(warmed / tenth)
  while tenths < 10 and 15 * (tenths + 1) * tenth - missed((tenths + 1) * tenth) < ticks do
    tenths = tenths + 1
  end
  local ticksLeft = ticks - (15 * tenths * tenth - missed(tenths * tenth))
  return tenths * tenth + math.ceil(ticksLeft / (5 + tenths)) - warmed
end
