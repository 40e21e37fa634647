-- A request's charges are made one by one, in the hope that all are allowed. So
-- the first of several opens the journal. request_end.lua is the other half.

if refused or isShadow and verdict ~= ALLOWED then
  action = JUDGE
elseif hasMore and not journal then
  journalSpace = journalSpace or {}
  journal, journalLength = journalSpace, 0
  requestPosition, answeredBefore = operationPosition, answered
end
