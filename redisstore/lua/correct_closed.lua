-- This block of window.lua adds amount to the record of the closed period that ended at
-- detail, and clears both amount and the label.
-- Usage with a label begins a record if there is none.

if expiry == detail and recorded == 1 then -- no later window has taken its state yet
  figure1, figure3 = math.min(math.max(used + forgiven + amount, 0), MAX_USED), 0
  --include rewrite
else
  if not books then
    --include books
  end
  local history = KEYS[stateCount + options.historyKey]
  local found = books.correct(history, detail, amount, now)
  if not found and options.receiptStart > 0 then
    books.list(KEYS[stateCount + options.indexKey], history, KEYS[key], options.label, options.receiptStart, detail, now)
    books.file(history, detail, amount, 0, now)
  end
end
amount, options.label = 0, '' -- nothing is left for the open period
