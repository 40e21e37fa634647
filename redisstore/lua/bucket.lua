-- Token and leaky buckets: a level that charges raise and that drains at
-- count/period. The level is used + part/scale, where scale is the period that
-- it was written under, or 15 times that with a warm-up.
--
-- Invariant: over any span of time T, the cost let go is at most
-- capacity + T * count/period.

-- steadyTime is how long whole + part/period takes to drain.
local function steadyTime(whole, part, count, period)
  if whole < 0 then return 0 end
  local time, r = muldiv(whole, period, count)
  r = r + part + count - 1
  time = time + (r - r % count) / count
  return time < MAX_WAIT and time or MAX_WAIT
end

local function warmingUp(warmup, cold)
  --include warmup
end

return function(action, amount, detail, kind, count, period, capacity, options, now, expiry, at, used, oldScale, part, cold)
  local drained, drainTime, scale, warmup, new = muldiv, steadyTime, period, options and options.warmup or 0, expiry <= now
  if warmup > 0 then scale = 15 * period end
  if new then
    expiry, at, used, part, cold = now, now, 0, 0, 0
    if options and options.withheld > 0 then
      at, used = now - options.age, options.withheld
      expiry = math.max(at + drainTime(used, 0, count, period), now)
    end
  elseif oldScale ~= scale then -- restate the fraction, rounding up
    local q, r = muldiv(part, scale, oldScale)
    part = r > 0 and q + 1 or q
    if part == scale then used, part = used + 1, 0 end
  end
  if warmup > 0 then
    drained = warmingUp(warmup, cold)
    cold = math.max(math.min(cold, warmup) - (now - at), 0)
    drainTime = select(2, warmingUp(warmup, new and warmup or cold))
  else
    cold = 0
  end
  local whole, fraction = drained(count, now - at, period)
  used, part = used - whole, part - fraction
  if part < 0 then used, part = used - 1, part + scale end
  if used < 0 then used, part = 0, 0 end

  local level = part > 0 and used + 1 or used -- rounded up
  local outcome, time, change = ALLOWED, 0, 0
  if action == JUDGE or action == TAKE then
    local leaky, patience = kind == LEAKY_BUCKET, detail
    if amount > capacity then
      outcome = NEVER
    elseif patience ~= QUEUED and amount > 0 then -- a caller who sleeps for its turn
      time = drainTime(leaky and used or used + amount - capacity, part, count, period)
      -- After a cut in rate, the state may expire sooner than it would drain.
      -- And debt that saturated would be lost, so none is taken on near there.
      if time > math.min(patience, expiry - now, MAX_WAIT / 2) or level + amount > MAX_USED then
        outcome, time = LIMITED, math.min(time, expiry - now)
      end
    elseif level + amount > capacity then
      outcome, time = LIMITED, math.min(drainTime(used + amount - capacity, part, count, period), expiry - now)
    elseif leaky and patience == QUEUED then
      time = drainTime(used, part, count, period)
    end
    if outcome == ALLOWED and action == TAKE then change = amount end
  elseif amount > 0 then
    change = amount
  elseif detail == 0 or detail == expiry or action == AMEND and kind == TOKEN_BUCKET then
    change = -math.min(-amount, level)
  end

  used = used + change
  if new and warmup > 0 and change > 0 then used, cold = math.max(used, capacity), warmup end
  if used < 0 then used, part = 0, 0 elseif used >= MAX_USED then used, part = MAX_USED, 0 end
  local reset = drainTime(used, part, count, period)
  if change ~= 0 then expiry = now + (reset > warmup and reset or warmup) elseif reset > expiry - now then reset = expiry - now end
  level = part > 0 and used + 1 or used
  local grows = reset
  if level > 1 then
    grows = drainTime(used + 1 - (level < capacity and level or capacity), part, count, period)
    if grows > reset then grows = reset end
  end
  return outcome, time, capacity - level, grows, reset, change, expiry, expiry, used, scale, part, cold
end
