-- A sliding counter estimates the last period from two fixed windows, as if the
-- previous one's cost had come evenly. used is the current window's count, and
-- expiry the end of the next.
--
-- Invariant: after an admission, previous * (time left in the window)/period +
-- used is at most count, unrounded.

--include algorithms/slide
local carried, remainder = muldiv(previous, timeLeft, period) -- what still counts of previous
if remainder > 0 then carried = carried + 1 end

if deciding then
  local spare = count - used - amount
  if amount > count then
    outcome = NEVER
  elseif spare < 0 then -- not in this window: its own count has to fade, in the next
    outcome, wait = LIMITED, timeLeft + period - muldiv(count - amount, period, used)
  elseif spare < carried then
    outcome, wait = LIMITED, timeLeft - muldiv(spare, period, previous)
  elseif action == TAKE then
    change = amount
  end
elseif amount > 0 or detail == 0 or detail == expiry then -- a refund must be of this window
  change = math.max(amount, -used)
end

used = math.min(used + change, MAX_USED)

room = count - used - carried
if used > 0 then
  resetAfter = timeLeft + period
else
  resetAfter = carried > 0 and timeLeft or 0
end
if used >= count or used > 0 and carried == 0 then -- its own count has to fade
  moreAfter = timeLeft + period - muldiv(math.min(used, count) - 1, period, used)
elseif carried > 0 then
  moreAfter = timeLeft - muldiv(math.min(carried, count - used) - 1, period, previous)
else
  moreAfter = 0
end
receipt = expiry
figure1, figure2, figure3, figure4 = used, previous, 0, 0
