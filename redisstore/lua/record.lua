-- Bans and holds are records beside a state, in keys of the same format. A hold is
-- the record of one charge, by which it is corrected from anywhere, and only once.
-- A ban is a record that has nothing but its time left.
--
-- span is how long such a record usually lasts, in case its key is corrupt.

ban = {left = 0, receipt = 0, cost = 0, refundable = 0, settled = false}
hold = {
  left = 0, -- how long it lasts; 0 if there is none
  receipt = 0,
  cost = 0, -- charged so far
  refundable = 0, -- the part of the cost that the receipt covers; above the cost, it marks that as final
  settled = false, -- it is kept only to recognise a repeat
}

-- readRecord fills in the record, and reports whether the key was sound.
function readRecord(key, record, span)
  local setKey, isWindow = false, false
  --include load
  if not sound then
    local longestUse = 2 * span
    --include abandon
    return false
  end
  record.left = expiry > now and expiry - now or 0
  record.receipt, record.cost, record.refundable = figure1, figure2, figure3
  record.settled = figure4 == 1
  return true
end

-- writeRecord leaves a corrupt key as it is.
function writeRecord(key, record, span)
  local setKey, isWindow = false, false
  --include load
  if not sound then
    local longestUse = 2 * span
    --include abandon
    return
  end
  expiry = now + record.left
  figure1, figure2, figure3 = record.receipt, record.cost, record.refundable
  figure4 = record.settled and 1 or 0
  --include save
end
