-- A fixed window counts the cost admitted since the last multiple of the period.
-- Its expiry is the window's end, so a new window is a new key.
--
-- Invariant: at most count is admitted in each window.

local used = figure1
if expiry <= now then
  used = 0
  expiry = now - now % period + period
  if options and options.ends ~= '' then
    -- Lua knows no time zones, so a calendar window's caller sends the ends of those
    -- around its own time, after the time from which that list holds.
    local ends = options.ends
    local covered = false
    for offset = 1, #ends, 8 do
      expiry = read('<d', ends, offset)
      if expiry > now then
        covered = offset > 1
        break
      end
    end
    if not covered then
      outcome = CLOCKS_DIFFER
      --include blank
      return
    end
  end
end

if deciding then
  if amount > count then
    outcome = NEVER
  elseif used + amount > count then
    outcome, wait = LIMITED, expiry - now
  elseif action == TAKE then
    change = amount
  end
elseif amount > 0 or detail == 0 or detail == expiry then -- a refund must be of this window
  change = math.max(amount, -used)
end

used = used + change
if used > MAX_USED then used = MAX_USED end

room = count - used
resetAfter = used > 0 and expiry - now or 0
moreAfter = resetAfter
receipt = expiry
figure1, figure2, figure3, figure4 = used, 0, 0, 0
