-- A concurrency limit counts slots that are held. Each is freed by its holder,
-- or else lapses at its own time, which is also the holder's receipt.
--
-- A sorted set says how many slots lapse when. Those up to the time gone have
-- been taken off held already. While the first holder is alone there is no set,
-- since its slots lapse at the expiry. As in a log, these times are ahead of
-- Redis's by the steps that its clock has taken back. The detail of a charge is
-- how long it is held.
--
-- Invariant: at most count slots are held.

local SWEEP = '1000'

local function add(set, time, units) redis.call('ZADD', set, string.format('%d', time), struct.pack('<dd', time, units)) end

-- adjust adds n, which may be negative, to the slots that lapse at the time, and
-- returns how many it did.
local function adjust(set, time, n)
  local score = string.format('%d', time)
  local member, units = redis.call('ZRANGEBYSCORE', set, score, score)[1], 0
  if member then
    units = select(2, struct.unpack('<dd', member))
    redis.call('ZREM', set, member)
  end
  if units + n > 0 then add(set, time, units + n) end
  return math.max(n, -units)
end

return function(action, amount, detail, _, count, period, _, options, now, expiry, _, held, gone, alone, ahead)
  if expiry <= now then expiry, held, gone, alone, ahead = now, 0, now, 1, 0 end
  local set, clock, swept, change = options.set, now + ahead, gone, 0
  if alone == 0 then
    local lapsed = redis.call('ZRANGEBYSCORE', set, string.format('(%d', gone), string.format('%d', clock), 'LIMIT', '0', SWEEP)
    for i = 1, #lapsed do
      local time, units = struct.unpack('<dd', lapsed[i])
      gone, held, change = time, held - units, change - units
    end
  end

  local outcome, time, receipt, commit = ALLOWED, 0, clock + detail, nil
  if action <= TAKE and amount > count then
    outcome = NEVER
  elseif action <= TAKE and held + amount > count then
    outcome, time = LIMITED, period
  elseif action ~= JUDGE and amount > 0 then
    if alone == 0 or held > 0 then
      local unlisted, last = alone == 1 and held, expiry + ahead
      alone, commit = 0, function()
        if unlisted then
          redis.call('UNLINK', set)
          add(set, last, unlisted)
        elseif gone > swept then
          redis.call('ZREMRANGEBYSCORE', set, '-inf', string.format('%d', gone))
        end
        if receipt > last then add(set, receipt, amount) else adjust(set, receipt, amount) end
      end
    end
    held, change, expiry = held + amount, amount, math.max(expiry, now + detail)
  elseif amount < 0 and alone == 1 then
    if detail - ahead == expiry then change = math.max(amount, -held) end
    held, options.freed = held + change, -change
    if held == 0 then expiry = now end
  elseif amount < 0 and detail > gone then
    local freed = adjust(set, detail, amount)
    held, change, options.freed = held + freed, change + freed, -freed
    if detail - ahead >= expiry then -- the last to lapse may have gone
      local last = redis.call('ZRANGE', set, '-1', '-1')[1]
      expiry = math.max(last and struct.unpack('<d', last) - ahead or 0, now)
    end
  end
  return outcome, time, count - held, 0, expiry - now, change, receipt, expiry, held, gone, alone, ahead, 0, commit
end
