-- A sliding log remembers when each cost was admitted, and counts it for one
-- period. A sliding window is the same log with each time rounded up to the end
-- of its sub-window.
--
-- Entries are members of a sorted set, scored by time. Each holds the running
-- total before it, so any sum is a subtraction. The state's figures are:
--
--   total   the running total after the last entry; totals are modulo WRAP
--   gone    entries up to this time no longer count, and leave the set a few at a time
--   newest  the time of the last entry
--   ahead   how far the log's times are ahead of Redis's, by the steps that its clock took back
--   logged  the sum of the entries, or 0 if the set must be read for it
--
-- While the set has only entries that count, logged is kept, and gone is just before
-- the oldest. Until that one ages, most decisions need no look at the set.
--
-- Invariant: at most count is admitted in any span of the period.

-- whole writes out a number faster than Redis would, and with no exponent.
local function whole(number) return string.format('%d', number) end

-- entry returns the time of the entry with this rank, and the total before it.
local function entry(set, rank)
  rank = whole(rank)
  return read('<dd', redis.call('ZRANGE', set, rank, rank)[1])
end

local function add(set, time, totalBefore)
  redis.call('ZADD', set, whole(time), pack('<dd', time, totalBefore % WRAP))
end

-- search returns the rank of the first live entry with at most so much recorded
-- in and after it, or the rank past the last. It gallops, as the answer is
-- nearly always among the oldest few.
local function search(set, gone, total, most)
  local function found(rank)
    local _, totalBefore = entry(set, rank)
    return (total - totalBefore) % WRAP <= most
  end
  local low = redis.call('ZCOUNT', set, '-inf', whole(gone))
  local size = redis.call('ZCARD', set)
  local high, stride = low, 1
  while high < size and not found(high) do
    low, high = high + 1, math.min(high + stride, size)
    stride = stride * 2
  end
  while low < high do
    local middle = math.floor((low + high) / 2)
    if found(middle) then high = middle else low = middle + 1 end
  end
  return low
end

local function subWindowEnd(time, period, buckets)
  local intoPeriod = time % period
  local subWindow = muldiv(intoPeriod, buckets, period)
  local ending, remainder = muldiv(subWindow + 1, period, buckets)
  if remainder > 0 then ending = ending + 1 end
  return time - intoPeriod + ending
end

-- append adds an entry to a set that has so much logged, and so many stale entries.
local function append(set, time, totalBefore, logged, stale)
  if logged == 0 then
    redis.call('UNLINK', set)
  elseif stale > 0 then
    redis.call('ZREMRANGEBYRANK', set, '0', whole(math.min(stale, MOST_TRIMMED) - 1))
  end
  add(set, time, totalBefore)
end

-- erase takes up to so many units out of the entries before the receipt's time, newest
-- first, and restates the totals of those after it. It returns how many it took.
local function erase(set, gone, total, logged, units, ofReceipt)
  local later = ofReceipt == 0 and {} or redis.call('ZRANGEBYSCORE', set, whole(ofReceipt), '+inf')
  local kept = 0
  if later[1] then
    local _, totalBefore = read('<dd', later[1])
    kept = (total - totalBefore) % WRAP
  end
  units = math.min(units, logged - kept)
  redis.call('ZREMRANGEBYRANK', set, search(set, gone, total, kept + units), '-1')
  for _, member in ipairs(later) do
    local time, totalBefore = read('<dd', member)
    add(set, time, totalBefore - units)
  end
  return units
end

function stepLog(action, amount, ofReceipt, kind, count, period, options, now, expiry,
                 total, gone, newest, ahead, logged)
  if expiry <= now then
    expiry = now
    total, gone, newest, ahead, logged = 0, 0, 0, 0, 0
  end
  local set, clock = KEYS[options.setKey], now + ahead
  local rounded = kind == SLIDING_WINDOW
  local deciding = action == JUDGE or action == TAKE
  local charging = action ~= JUDGE and amount > 0
  local joinsNewest = newest >= (rounded and clock + 1 or clock)

  -- Bring the log up to now. A write reads the set first, to find a damaged one.
  local stale, oldest = 0, gone + 1
  local loggedIsKnown = logged > 0 and gone >= clock - period
  local overLimit = deciding and logged + amount > count
  local writes = amount < 0 or charging and not joinsNewest and not overLimit
  if writes or not loggedIsKnown then
    gone, logged = math.max(gone, clock - period), 0
    if newest > gone then
      local totalBefore
      oldest, totalBefore = entry(set, 0)
      if oldest <= gone then
        stale = redis.call('ZCOUNT', set, '-inf', whole(gone))
        oldest, totalBefore = entry(set, stale)
      end
      logged = (total - totalBefore) % WRAP
    end
  end

  -- Decide.
  local added = 0
  if deciding then
    if amount > count then
      outcome, charging = NEVER, false
    elseif logged + amount > count then
      local lastToLeave = oldest
      if logged + amount > count + 1 then lastToLeave = entry(set, search(set, gone, total, count - amount) - 1) end
      outcome, charging = LIMITED, false
      wait = math.min(lastToLeave + period - clock, expiry - now)
    end
  elseif amount < 0 and logged > 0 and (ofReceipt == 0 or ofReceipt > oldest) then
    added = -erase(set, gone, total, logged, -amount, ofReceipt)
    if logged + added > 0 then newest = entry(set, -1) end
  end
  if charging then
    added = math.min(amount, MAX_USED - logged)
    if logged == 0 or not joinsNewest then
      local loggedBefore = logged
      newest = rounded and subWindowEnd(clock, period, options.buckets) or clock
      commit = function() append(set, newest, total, loggedBefore, stale) end
    end
    if logged == 0 then oldest = newest end
  end
  logged = logged + added

  -- Report.
  local untilEmpty = logged > 0 and newest + period - clock or 0
  if added ~= 0 then expiry = now + untilEmpty end
  room = count - logged
  resetAfter = untilEmpty < expiry - now and untilEmpty or expiry - now
  change = added
  receipt = newest + 1 -- the first time after the entry's

  -- There is more room once the oldest entry leaves, unless the key is in debt or
  -- a refund has taken that entry.
  local nextToLeave, mostToStay = oldest, math.min(logged, count) - 1
  if commit and added > mostToStay then
    nextToLeave = newest
  elseif logged > count or logged > 0 and added < 0 then
    nextToLeave = entry(set, search(set, gone, total + added, mostToStay) - 1)
  end
  moreAfter = logged > 0 and math.min(nextToLeave + period - clock, expiry - now) or 0

  local noneStayStale = added > 0 and stale <= (commit and MOST_TRIMMED or 0)
  if noneStayStale then gone = oldest - 1 else logged = 0 end
  return expiry, (total + added) % WRAP, gone, newest, ahead, logged
end
