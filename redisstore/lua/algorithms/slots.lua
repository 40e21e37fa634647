-- A concurrency limit counts slots that are held. Each is freed by its holder,
-- or else lapses at its own time, which is also the holder's receipt.
--
-- A sorted set says how many slots lapse when. The state's figures are:
--
--   held   the slots that are held
--   gone   those that lapsed up to this time have been taken off held
--   alone  1 while there has been one holder, whose slots lapse at the expiry and need no set
--   ahead  how far these times are ahead of Redis's, by the steps that its clock took back
--
-- The detail of a charge is how long it is held, and that of a refund is its receipt.
-- A refund says in options.freed how many slots it found, since change counts lapses too.
--
-- Invariant: at most count slots are held.

local function add(set, time, units)
  redis.call('ZADD', set, string.format('%d', time), pack('<dd', time, units))
end

-- adjust adds units, which may be negative, to the slots that lapse at the time, and
-- returns how many it did.
local function adjust(set, time, units)
  local score = string.format('%d', time)
  local member = redis.call('ZRANGEBYSCORE', set, score, score)[1]
  local listed = 0
  if member then
    local _, memberUnits = read('<dd', member)
    listed = memberUnits
    redis.call('ZREM', set, member)
  end
  if listed + units > 0 then add(set, time, listed + units) end
  return math.max(units, -listed)
end

function stepSlots(action, amount, detail, count, period, options, claim, now, expiry, held, gone, alone, ahead)
  if expiry <= now then
    expiry = now
    held, gone, alone, ahead = 0, now, 1, 0
  end
  local set, clock = KEYS[options.setKey], now + ahead

  -- Take off the slots that have lapsed.
  local goneBefore = gone
  if alone == 0 then
    local from, to = string.format('(%d', gone), string.format('%d', clock)
    local lapsed = redis.call('ZRANGEBYSCORE', set, from, to, 'LIMIT', '0', MOST_SWEPT)
    for i = 1, #lapsed do
      local time, units = read('<dd', lapsed[i])
      gone = time
      held, change = held - units, change - units
    end
  end

  local deciding = action == JUDGE or action == TAKE
  local lapsesAt = clock + detail
  if deciding and amount > count then
    outcome = NEVER
  elseif deciding and held + amount + (claim and claim.reserve or 0) > count then
    outcome, wait = LIMITED, period
  elseif action ~= JUDGE and amount > 0 then
    if alone == 0 or held > 0 then
      local unlisted = alone == 1 and held -- the first holder's slots, which now join the set
      local latest = expiry + ahead
      alone = 0
      commit = function()
        if unlisted then
          redis.call('UNLINK', set)
          add(set, latest, unlisted)
        elseif gone > goneBefore then
          redis.call('ZREMRANGEBYSCORE', set, '-inf', string.format('%d', gone))
        end
        if lapsesAt > latest then add(set, lapsesAt, amount) else adjust(set, lapsesAt, amount) end
      end
    end
    held, change = held + amount, amount
    expiry = math.max(expiry, now + detail)
  elseif amount < 0 and alone == 1 then
    if detail - ahead == expiry then change = math.max(amount, -held) end
    held = held + change
    options.freed = -change
    if held == 0 then expiry = now end
  elseif amount < 0 and detail > gone then
    local freed = -adjust(set, detail, amount)
    held, change = held - freed, change - freed
    options.freed = freed
    if detail - ahead >= expiry then -- the last to lapse may have gone
      local last = redis.call('ZRANGE', set, '-1', '-1')[1]
      expiry = last and math.max(read('<d', last) - ahead, now) or now
    end
  end

  room = count - held
  moreAfter, resetAfter = 0, expiry - now
  receipt = lapsesAt
  return expiry, held, gone, alone, ahead, 0
end
