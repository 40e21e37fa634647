-- Token and leaky buckets are one model: a level that charges raise and that drains
-- at count/period. A token bucket's tokens are the capacity less the level. A leaky
-- bucket also delays each request until the level ahead of it has drained.
--
-- The level is used + part/scale. The scale is the period, or 15 times that with a
-- warm-up, so that a microsecond drains a whole number of parts.
--
-- Invariant: over any span of time T, the cost let go is at most
-- capacity + T * count/period.

local used, oldScale, part, cold = figure1, figure2, figure3, figure4
local warmup = options and options.warmup or 0
local scale = warmup > 0 and 15 * period or period
local drainTime = steadyDrainTime

-- Bring the level up to now.
local isNew = expiry <= now
if isNew then
  expiry, writtenAt = now, now
  used, part, cold = 0, 0, 0
  if options and options.withheld > 0 then -- these tokens were missing when the store was opened
    writtenAt, used = now - options.age, options.withheld
    expiry = math.max(writtenAt + drainTime(used, 0, count, period), now)
  end
elseif oldScale ~= scale then -- restate the fraction, rounding up
  local restated, remainder = muldiv(part, scale, oldScale)
  part = remainder > 0 and restated + 1 or restated
  if part == scale then used, part = used + 1, 0 end
end
local drained, drainedPart
if warmup > 0 then
  --include algorithms/warmup
else
  drained, drainedPart = muldiv(count, now - writtenAt, period)
  cold = 0
end
used, part = used - drained, part - drainedPart
if part < 0 then used, part = used - 1, part + scale end
if used < 0 then used, part = 0, 0 end
local level = part > 0 and used + 1 or used -- rounded up

-- Decide.
local added = 0
if deciding then
  local leaky, patience = kind == LEAKY_BUCKET, detail
  if amount > capacity then
    outcome = NEVER
  elseif claim then -- fair.lua works out the wait
    if level + amount + claim.reserve > capacity then outcome = LIMITED end
  elseif patience ~= QUEUED and amount > 0 then -- a caller who sleeps for its turn
    wait = drainTime(leaky and used or used + amount - capacity, part, count, period)
    -- After a cut in rate, the state may expire sooner than it would drain.
    -- And debt that saturated would be lost, so none is taken on near there.
    if wait > math.min(patience, expiry - now, MAX_WAIT / 2) or level + amount > MAX_USED then
      outcome, wait = LIMITED, math.min(wait, expiry - now)
    end
  elseif level + amount > capacity then
    outcome, wait = LIMITED, math.min(drainTime(used + amount - capacity, part, count, period), expiry - now)
  elseif leaky and patience == QUEUED then
    wait = drainTime(used, part, count, period)
  end
  if action == TAKE and outcome == ALLOWED then added = amount end
elseif amount > 0 then
  added = amount
else -- later callers' delays were counted from a charge, so only a token bucket amends an older one
  local ofNewest = detail == 0 or detail == expiry
  if ofNewest or action == AMEND and kind == TOKEN_BUCKET then added = -math.min(-amount, level) end
end

used = used + added
if isNew and warmup > 0 and added > 0 then -- a cold key admits one request, and is empty
  used, cold = math.max(used, capacity), warmup
end
if used < 0 then
  used, part = 0, 0
elseif used >= MAX_USED then
  used, part = MAX_USED, 0
end

-- Report.
local untilFull = drainTime(used, part, count, period)
if added ~= 0 then
  expiry = now + (untilFull > warmup and untilFull or warmup)
elseif untilFull > expiry - now then
  untilFull = expiry - now
end
level = part > 0 and used + 1 or used
local untilMore = untilFull
if level > 1 then
  untilMore = drainTime(used + 1 - (level < capacity and level or capacity), part, count, period)
  if untilMore > untilFull then untilMore = untilFull end
end
if claim then
  claim.used, claim.part, claim.drainTime, claim.untilExpiry = used, part, drainTime, expiry - now
end
room = capacity - level
moreAfter, resetAfter = untilMore, untilFull
change, receipt = added, expiry
figure1, figure2, figure3, figure4 = used, scale, part, cold
