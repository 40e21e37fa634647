-- Headroom and fair shares: the twin of internal/count/algo/fair.go. A charge must leave
-- free its headroom, and what its tenant's usage obliges it to keep for others.
--
-- A tenant's state is beside the budget's: a sliding counter of a bucket's period, or
-- slots that lapse when the budget's do. Without a tenant its key is 0, which has
-- no value and is never written.
--
-- Invariant: it only refuses more, so the budget's own invariant holds.

fair = {}

local ceil = math.ceil

-- What apply is told, and what it tells of a bucket as the charge leaves it.
local claim = {reserve = 0, used = 0, part = 0, drainTime = false, untilExpiry = 0}

-- scaleUp returns a * b / divisor, rounded up.
local function scaleUp(a, b, divisor)
  local quotient, remainder = muldiv(a, b, divisor)
  return remainder > 0 and quotient + 1 or quotient
end

-- keepFor returns how many units so much usage must leave free: usage * capacity /
-- (allowance * count), rounded up. The allowance is LEVERAGE times the weight.
local function keepFor(usage, allowance, count, capacity)
  local product = usage * capacity
  if product < 2^52 then return ceil(product / (allowance * count)) end
  local odd = usage % allowance
  local keep, remainder = muldiv((usage - odd) / allowance, capacity, count)
  return keep + ceil((remainder + scaleUp(odd, capacity, allowance)) / count)
end

-- refusal returns the outcome of a cost that apply has limited, with its reason.
local function refusal(cost, headroom, capacity)
  if cost > capacity - headroom then
    wait = 0
    return NEVER_FOR_HEADROOM
  end
  if cost > room then return LIMITED end
  return cost > room - headroom and LIMITED_FOR_HEADROOM or LIMITED_FOR_FAIRNESS
end

-- Token buckets.

-- tokenWait returns how long until need tokens are free beside those to keep. The bucket
-- refills while the tenant's usage fades, so it searches for where the two meet.
local function tokenWait(need, keep, allowance, count, period, capacity, used, previous, timeLeft)
  local low = room > need and room - need or 0
  local high = keep < capacity - need and keep or capacity - need
  local best = MAX_WAIT
  while low <= high do
    local kept = (low + high - (low + high) % 2) / 2
    local refill, fade = 0, 0
    if need + kept > room then
      refill = claim.drainTime(claim.used + need + kept - capacity, claim.part, count, period)
      if refill > claim.untilExpiry then refill = claim.untilExpiry end
    end
    if kept < keep then
      local whole, remainder = muldiv(kept, count, capacity)
      local most = allowance * whole -- the usage that keeps so many
      if remainder > 0 then most = most + muldiv(allowance, remainder, capacity) end
      local ending, fading, spare = timeLeft, previous, most - used
      if spare < 0 then ending, fading, spare = timeLeft + period, used, most end
      fade = ending - scaleUp(spare + 1, period, fading) + 1
    end
    local later
    if refill < fade then later, low = fade, kept + 1 else later, high = refill, kept - 1 end
    if later < best then best = later end
  end
  return best
end

local function takeTokens(budgetKey, action, cost, count, period, capacity, options, headroom, key, allowance)
  local setKey, isWindow = false, false
  --include load
  if not sound then
    local longestUse = 2 * period
    --include abandon
    outcome = UNAVAILABLE
    --include blank
    return
  end
  --include algorithms/slide
  local carried = previous > 0 and muldiv(previous, timeLeft, period) or 0
  local keep = keepFor(used + carried, allowance, count, capacity)

  claim.reserve = headroom + keep
  apply(budgetKey, action, cost, QUEUED, TOKEN_BUCKET, count, period, capacity, options, claim)
  if outcome == UNAVAILABLE then return end

  if outcome == LIMITED then
    outcome = refusal(cost, headroom, capacity)
    if outcome ~= NEVER_FOR_HEADROOM then
      wait = tokenWait(cost + headroom, keep, allowance, count, period, capacity, used, previous, timeLeft)
    end
  elseif change > 0 and key > 0 then
    used = used + cost
    if used > MAX_USED then used = MAX_USED end
    keep = keepFor(used + carried, allowance, count, capacity)
    figure1, figure2 = used, previous
    --include save
  end

  local remaining = room - headroom - keep
  if remaining < 0 then remaining = 0 end
  local need = remaining + 1 + headroom
  if need > capacity then
    moreAfter = 0
  elseif wait > 0 and need == cost + headroom then
    moreAfter = wait
  else
    moreAfter = tokenWait(need, keep, allowance, count, period, capacity, used, previous, timeLeft)
  end
  room = remaining
end

-- correctTokens adds units, which may be negative, to a tenant's counter.
function fair.correctTokens(key, units, period)
  local setKey, isWindow = false, false
  --include load
  if not sound then return end -- its next charge reports that
  --include algorithms/slide
  figure1 = math.min(math.max(used + units, 0), MAX_USED)
  figure2 = math.max(previous + math.min(used + units, 0), 0)
  if figure1 ~= used or figure2 ~= previous then
    --include save
  end
end

-- Slots.

-- applyToTenant is apply on a tenant's slots, and leaves the answer as it was. It returns the
-- slots held, or false if the state is corrupt; the state's clock; and its commit.
local function applyToTenant(key, action, amount, detail, count, period, options)
  local oldOutcome, oldWait, oldRoom, oldInUse, oldMore = outcome, wait, room, inUse, moreAfter
  local oldReset, oldChange, oldReceipt, oldCommit = resetAfter, change, receipt, commit
  local budgetSet = options.setKey
  options.setKey = key + 1
  apply(key, action, amount, detail, CONCURRENCY, count, period, count, options)
  options.setKey = budgetSet
  local held = outcome ~= UNAVAILABLE and inUse
  local clock, write = held and receipt - detail, commit
  outcome, wait, room, inUse, moreAfter = oldOutcome, oldWait, oldRoom, oldInUse, oldMore
  resetAfter, change, receipt, commit = oldReset, oldChange, oldReceipt, oldCommit
  return held, clock, write
end

-- occupy gives a tenant slots for so long, and returns the commit.
local function occupy(key, units, span, count, period, options)
  if span <= 0 then return end -- its clock is past their time
  local _, _, write = applyToTenant(key, AMEND, units, span, count, period, options)
  return write
end

local function takeSlots(budgetKey, action, cost, span, count, period, options, headroom, key, allowance)
  local held, clock = 0, 0
  if key > 0 then held, clock = applyToTenant(key, JUDGE, 0, 0, count, period, options) end
  if not held then
    outcome = UNAVAILABLE
    --include blank
    return
  end

  claim.reserve = headroom + ceil(held / allowance)
  apply(budgetKey, action, cost, span, CONCURRENCY, count, period, count, options, claim)
  if outcome == LIMITED then
    outcome = refusal(cost, headroom, count)
  elseif outcome == ALLOWED and action == TAKE and cost > 0 and key > 0 then
    -- One receipt frees both, though each state has its own clock.
    local writeBudget, writeTenant = commit, occupy(key, cost, receipt - clock, count, period, options)
    commit = writeBudget or writeTenant
    if writeBudget and writeTenant then
      commit = function()
        writeBudget()
        writeTenant()
      end
    end
    held = held + cost
  end
  room = room - headroom - ceil(held / allowance)
end

-- moveSlots frees a tenant's slots by their receipt. A renewal takes them again for so
-- long, or until newReceipt if the budget has given one.
function fair.moveSlots(key, units, oldReceipt, span, newReceipt, count, period, options)
  options.freed = 0
  local _, clock = applyToTenant(key, AMEND, -units, oldReceipt, count, period, options)
  if not clock or span == 0 or options.freed == 0 then return end
  local write = occupy(key, options.freed, newReceipt and newReceipt - clock or span, count, period, options)
  if write then write() end
end

-- take is apply for a charge with so many percent of headroom, or a tenant.
function fair.take(key, action, cost, span, kind, count, period, capacity, options, percent, tenantKey, weight)
  local headroom = percent > 0 and scaleUp(capacity, percent, 100) or 0
  local allowance = LEVERAGE * weight
  if count == 0 then
    apply(key, action, cost, span, kind, count, period, capacity, options)
  elseif kind == CONCURRENCY then
    takeSlots(key, action, cost, span, count, period, options, headroom, tenantKey, allowance)
  else
    takeTokens(key, action, cost, count, period, capacity, options, headroom, tenantKey, allowance)
  end
end
