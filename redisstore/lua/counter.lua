-- A sliding counter estimates the last period from two fixed windows. used is
-- the current window's count, and expiry the end of the next.
--
-- Invariant: after an admission, previous * (time left in the window)/period +
-- used is at most count, unrounded.

return function(action, amount, receipt, _, count, period, _, _, now, expiry, _, used, previous)
  if expiry <= now then
    expiry, used, previous = now - now % period + 2 * period, 0, 0
  elseif now >= expiry - period then
    expiry, used, previous = expiry + period, 0, used
  end
  local left = expiry - period - now
  local faded, r = muldiv(previous, left, period)
  if r > 0 then faded = faded + 1 end

  local outcome, time, change = ALLOWED, 0, 0
  if action == JUDGE or action == TAKE then
    local spare = count - used - amount
    if amount > count then
      outcome = NEVER
    elseif spare < 0 then -- not in this window: its own count has to fade, in the next
      outcome, time = LIMITED, left + period - muldiv(count - amount, period, used)
    elseif spare < faded then
      outcome, time = LIMITED, left - muldiv(spare, period, previous)
    elseif action == TAKE then
      change = amount
    end
  elseif amount > 0 or receipt == 0 or receipt == expiry then
    change = math.max(amount, -used)
  end

  used = math.min(used + change, MAX_USED)
  local reset = used > 0 and left + period or faded > 0 and left or 0
  local room, grows = count - used - faded, 0
  if used >= count or used > 0 and faded == 0 then -- its own count has to fade
    grows = left + period - muldiv(math.min(used, count) - 1, period, used)
  elseif faded > 0 then
    grows = left - muldiv(math.min(faded, count - used) - 1, period, previous)
  end
  return outcome, time, room, grows, reset, change, expiry, expiry, used, previous, 0, 0
end
