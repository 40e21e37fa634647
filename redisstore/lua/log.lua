-- A sliding log remembers when each cost was admitted, and counts it for one
-- period. A sliding window is the same log with each time rounded up to the end
-- of its sub-window.
--
-- Entries are members of a sorted set, scored by time. Each holds the running
-- total before it, modulo WRAP; total is the one after the last. Entries up to
-- the time gone no longer count, and leave the set a few at a time. These times
-- are on the log's own clock, which is ahead of Redis's by the steps that
-- Redis's has taken back.
--
-- While the set has no such entries, the state also has the sum that is logged,
-- and gone is just before the oldest. Until that one ages, most decisions need
-- no look at the set.
--
-- Invariant: at most count is admitted in any span of the period.

local WRAP, TRIM = 2^52, 16

-- whole writes out a number faster than Redis would, and with no exponent.
local function whole(n) return string.format('%d', n) end

local function entry(set, rank)
  rank = whole(rank)
  return struct.unpack('<dd', redis.call('ZRANGE', set, rank, rank)[1])
end

local function add(set, at, before)
  redis.call('ZADD', set, whole(at), struct.pack('<dd', at, before % WRAP))
end

-- search returns the rank of the first live entry with at most so much recorded
-- in and after it, or the rank past the last. It gallops, as the answer is
-- nearly always among the oldest few.
local function search(set, gone, total, most)
  local lo, size = redis.call('ZCOUNT', set, '-inf', whole(gone)), redis.call('ZCARD', set)
  local function found(rank) return (total - select(2, entry(set, rank))) % WRAP <= most end
  local hi, step = lo, 1
  while hi < size and not found(hi) do
    lo, hi, step = hi + 1, math.min(hi + step, size), step * 2
  end
  while lo < hi do
    local mid = math.floor((lo + hi) / 2)
    if found(mid) then hi = mid else lo = mid + 1 end
  end
  return lo
end

local function subWindowEnd(now, period, buckets)
  local into = now % period
  local q, r = muldiv(muldiv(into, buckets, period) + 1, period, buckets)
  return now - into + (r > 0 and q + 1 or q)
end

local function append(set, at, before, logged, stale)
  if logged == 0 then
    redis.call('UNLINK', set)
  elseif stale > 0 then
    redis.call('ZREMRANGEBYRANK', set, '0', whole(math.min(stale, TRIM) - 1))
  end
  add(set, at, before)
end

-- erase takes up to n units out of the entries before the receipt's time, newest
-- first, and restates the totals of those after it. It returns how many.
local function erase(set, gone, total, logged, n, receipt)
  local later = receipt == 0 and {} or redis.call('ZRANGEBYSCORE', set, whole(receipt), '+inf')
  local kept = later[1] and (total - select(2, struct.unpack('<dd', later[1]))) % WRAP or 0
  n = math.min(n, logged - kept)
  redis.call('ZREMRANGEBYRANK', set, search(set, gone, total, kept + n), '-1')
  for _, member in ipairs(later) do
    local at, before = struct.unpack('<dd', member)
    add(set, at, before - n)
  end
  return n
end

return function(action, amount, receipt, kind, count, period, _, options, now, expiry, _, total, gone, newest, ahead, logged)
  if expiry <= now then expiry, total, gone, newest, ahead, logged = now, 0, 0, 0, 0, 0 end
  local set, clock, rounded = options.set, now + ahead, kind == SLIDING_WINDOW
  local charging, joins = action ~= JUDGE and amount > 0, newest >= (rounded and clock + 1 or clock)
  local refused = action <= TAKE and logged + amount > count
  local known, stale, oldest = logged > 0 and gone >= clock - period, 0, gone + 1
  if not known or amount < 0 or charging and not joins and not refused then -- a write reads first, to find a damaged set
    gone, logged = math.max(gone, clock - period), 0
    if newest > gone then
      local before
      oldest, before = entry(set, 0)
      if oldest <= gone then
        stale = redis.call('ZCOUNT', set, '-inf', whole(gone))
        oldest, before = entry(set, stale)
      end
      logged = (total - before) % WRAP
    end
  end

  local outcome, time, change, commit = ALLOWED, 0, 0, nil
  if action == JUDGE or action == TAKE then
    if amount > count then
      outcome, charging = NEVER, false
    elseif logged + amount > count then
      local mustLeave = logged + amount == count + 1 and oldest or entry(set, search(set, gone, total, count - amount) - 1)
      outcome, time, charging = LIMITED, math.min(mustLeave + period - clock, expiry - now), false
    end
  elseif amount < 0 and logged > 0 and (receipt == 0 or receipt > oldest) then
    change = -erase(set, gone, total, logged, -amount, receipt)
    if logged + change > 0 then newest = entry(set, -1) end
  end
  if charging then
    change = math.min(amount, MAX_USED - logged)
    if logged == 0 or not joins then
      local before, earlier = total, logged
      newest = rounded and subWindowEnd(clock, period, options.buckets) or clock
      commit = function() append(set, newest, before, earlier, stale) end
    end
    if logged == 0 then oldest = newest end
  end

  logged = logged + change
  local reset = logged > 0 and newest + period - clock or 0
  if change ~= 0 then expiry = now + reset end

  -- There is more room once the oldest entry leaves, unless the key is in debt or
  -- a refund has taken that entry.
  local nextOut, most = oldest, math.min(logged, count) - 1
  if commit and change > most then
    nextOut = newest
  elseif logged > count or logged > 0 and change < 0 then
    nextOut = entry(set, search(set, gone, total + change, most) - 1)
  end
  local grows = logged > 0 and math.min(nextOut + period - clock, expiry - now) or 0

  local tidy = change > 0 and stale <= (commit and TRIM or 0)
  -- The receipt is the first time after the entry's.
  return outcome, time, count - logged, grows, reset < expiry - now and reset or expiry - now, change, newest + 1,
    expiry, (total + change) % WRAP, tidy and oldest - 1 or gone, newest, ahead, tidy and logged or 0, commit
end
