-- A fixed window counts, in used, the cost admitted since the last multiple of
-- the period. Its expiry is the window's end, so a new window is a new key.
--
-- Invariant: at most count is admitted in each window.

-- Lua knows no time zones, so a calendar window's caller sends the ends of those
-- around its own time, after the time from which that list holds.
local function calendarEnd(ends, now)
  for i = 1, #ends, 8 do
    local time = struct.unpack('<d', ends, i)
    if time > now then return i > 1 and time end
  end
end

return function(action, amount, receipt, _, count, period, _, options, now, expiry, _, used)
  if expiry <= now then
    expiry, used = now - now % period + period, 0
    if options and options.ends ~= '' then expiry = calendarEnd(options.ends, now) end
    if not expiry then return CLOCKS_DIFFER, 0, 0, 0, 0, 0 end
  end

  local outcome, time, change = ALLOWED, 0, 0
  if action == JUDGE or action == TAKE then
    if amount > count then
      outcome = NEVER
    elseif used + amount > count then
      outcome, time = LIMITED, expiry - now
    elseif action == TAKE then
      change = amount
    end
  elseif amount > 0 or receipt == 0 or receipt == expiry then
    change = math.max(amount, -used)
  end

  used = used + change
  if used > MAX_USED then used = MAX_USED end
  local reset = used > 0 and expiry - now or 0
  return outcome, time, count - used, reset, reset, change, expiry, expiry, used, 0, 0, 0
end
