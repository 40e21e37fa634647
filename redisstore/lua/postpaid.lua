-- Judges one unit of a postpaid charge, charges all of it, and sets the answer.
--
-- Invariant: a report, which has no hold, is charged once whatever the verdicts.

local isReport = flag == POSTPAID and holdSpan == 0
local comesAgain = journal and operationPosition > requestPosition -- a refusal here rewinds the request
local isSimple = not options and not comesAgain

if isReport and amount > 0 and kind == FIXED_WINDOW and count > 0 and isSimple then
  apply(key, AMEND, amount, 0, kind, count, period, capacity)
  --include judge_report
else
  apply(key, JUDGE, 1, detail, kind, count, period, capacity, options)
  local own = outcome
  local admitted = own == ALLOWED and action == TAKE -- so far: request_end.lua may yet undo it
  local owed = isReport and (own == ALLOWED or own == LIMITED) and not comesAgain

  local hasLabel = options and options.label ~= '' -- then even a cost of 0 begins a record
  if (amount > 0 or hasLabel) and (admitted or owed) then
    apply(key, AMEND, amount, 0, kind, count, period, capacity, options)
    if commit and not admitted then -- request_end.lua commits only what is admitted
      commit()
      commit = nil
    end
    if outcome == ALLOWED and own == LIMITED then outcome, wait = LIMITED, moreAfter end
  end
end
