-- This block of window.lua runs while a calendar window is not recorded. It lists the
-- window if it has a label, and moves the last one to the history if that was recorded
-- and is about to be overwritten. It sets recorded, mustSave and keptUntil.
--
-- Both may be done again, so neither is undone when a request is refused.

local label = options.label
local replacesRecord = isNew and figure4 == 1
local inheritsLabel = label == '' and options.indexKey > 0 and change > 0 -- a correction that charges more

if label ~= '' or replacesRecord or inheritsLabel then
  if not books then
    --include books
  end
  local history = KEYS[stateCount + options.historyKey]
  if inheritsLabel then label = books.lastLabel(history) end

  local hasFigures = used > 0 or granted > 0 or action ~= JUDGE and outcome == ALLOWED
  if label ~= '' and hasFigures then
    local mayGrow = not permits or action == GRANT
    local start, ending = books.periodAt(options.ends, now)
    if mayGrow and start then
      books.list(KEYS[stateCount + options.indexKey], history, KEYS[key], label, start, ending, now)
      expiry, recorded = ending, 1 -- a step of the clock may have moved the expiry
      mustSave, keptUntil = true, ending + RECORD_LIFE
    else
      unrecorded = true
    end
  end

  if replacesRecord and (mustSave or change ~= 0) then
    books.file(history, oldExpiry, figure1 + figure3, figure2, now)
  end
end
