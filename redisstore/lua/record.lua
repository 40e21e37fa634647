-- Bans and holds are records that are kept beside a state. JUDGE reads one into
-- the table, and AMEND writes the table: left is how long it lasts.

return function(action, _, _, _, _, _, _, record, now, expiry, _, receipt, cost, refundable, settled)
  if action == JUDGE then
    record.left, record.receipt, record.cost, record.refundable = math.max(expiry - now, 0), receipt, cost, refundable
    record.settled = settled == 1
    return ALLOWED, 0, 0, 0, 0, 0
  end
  return ALLOWED, 0, 0, 0, 0, 1, 0, now + record.left, record.receipt, record.cost, record.refundable, record.settled and 1 or 0
end
