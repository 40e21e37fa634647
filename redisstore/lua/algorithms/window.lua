-- A fixed window counts the cost admitted since the last multiple of the period.
-- Its expiry is the window's end, so a new window is a new key. Its figures are:
--
--   used      the count
--   granted   units added to this window
--   forgiven  what resets took off the count of a recorded window
--   recorded  1 once the window is listed in a book; see books.lua
--
-- Invariant: at most count + granted is admitted in each window.

local used, forgiven, recorded = figure1, figure3, figure4
granted = figure2
local isNew = expiry <= now

local isCalendar = options and options.historyKey > 0
local refundsRecord = amount < 0 and isCalendar and not options.moving
local namesClosed = isCalendar and not deciding and detail > 0 and detail <= now
if namesClosed and (refundsRecord or options.receiptStart > 0) then
  --include correct_closed
end

if isNew then
  used, granted, forgiven, recorded = 0, 0, 0, 0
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

if action == GRANT then
  granted = math.min(granted + amount, MAX_USED)
  mustSave = amount > 0
elseif deciding then
  if amount > count + granted or count + granted == 0 then
    outcome = NEVER
  elseif used + amount > count + granted then
    outcome, wait = LIMITED, expiry - now
  elseif action == TAKE then
    change = amount
  end
elseif amount > 0 then
  if count + granted > 0 then change = amount end
elseif detail == 0 or detail == expiry then -- a refund must be of this window
  change = math.max(amount, -used)
  if refundsRecord and amount < change and forgiven > 0 then -- the rest was charged before a reset
    forgiven = math.max(forgiven + amount - change, 0)
    mustSave = true
  end
end

used = used + change
if used > MAX_USED then used = MAX_USED end

if recorded == 0 and isCalendar then
  --include begin_record
end

room = count + granted - used
resetAfter = used > 0 and count + granted > 0 and expiry - now or 0
moreAfter = resetAfter
receipt = expiry
figure1, figure2, figure3, figure4 = used, granted, forgiven, recorded
