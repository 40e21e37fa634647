-- Adds amount to a fixed window, and sets the answer. A grant with an ID has a hold,
-- which lasts as long as the window, and marks a repeat.

if holdKey == 0 then
  apply(key, GRANT, amount, 0, kind, count, period, capacity, options)
elseif not readRecord(holdKey, hold, period) then
  outcome = UNAVAILABLE
  --include blank
elseif hold.left > 0 then
  apply(key, GRANT, 0, 0, kind, count, period, capacity, options)
  if outcome == ALLOWED then outcome = outcome + CONFLICT end
else
  apply(key, GRANT, amount, 0, kind, count, period, capacity, options)
  if outcome == ALLOWED then
    hold.left, hold.receipt = receipt - batchTime, receipt
    hold.cost, hold.refundable, hold.settled = amount, 0, true
    writeRecord(holdKey, hold, period)
  end
end
