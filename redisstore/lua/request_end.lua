-- Keeps or undoes the request in hand, by the answer to its latest operation.
--
-- Invariant: a request is charged to all of its limits, or to none.

if refused then
  refused = hasMore -- until its last charge has been judged
elseif not journal then -- a request of one operation, or a shadow
  if not isShadow then verdict = outcome end
  if commit then commit() end
elseif outcome == ALLOWED then
  if commit then
    commits = commits or {}
    commits[#commits + 1] = commit
  end
  if not hasMore then
    if commits then
      for i = 1, #commits do commits[i]() end
    end
    verdict = ALLOWED
    journal, commits = nil, nil
  end
else
  -- Earlier charges are undone, and judged again: their answers counted the cost.
  if operationPosition > requestPosition then
    for last = journalLength, 3, -3 do
      local changedKey = journal[last - 2]
      values[changedKey], ttls[changedKey] = journal[last - 1], journal[last]
    end
    position, answered = requestPosition, answeredBefore
  end
  verdict = outcome
  refused = true
  journal, commits = nil, nil
end
