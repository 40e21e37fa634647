-- Carries out the operation that decode.lua has read, and sets the answer.

local tooLate = late and (action == JUDGE or action == TAKE)
if tooLate then extra = 0 end

if extra > 0 then -- a lease gets at most half of what the cost leaves
  apply(key, JUDGE, amount, detail, kind, count, period, capacity, options)
  if action == TAKE and outcome == ALLOWED then
    extra = math.min(extra, math.floor(math.max(room - amount, 0) / 2))
  else
    extra = 0
  end
end

if tooLate then
  outcome = LATE
  --include blank
elseif extra > 0 then
  local delay = wait
  apply(key, AMEND, amount + extra, 0, kind, count, period, capacity, options)
  if outcome == ALLOWED then wait = delay else extra = 0 end -- only a write finds a damaged set
elseif not hasRecords then
  apply(key, action, amount, detail, kind, count, period, capacity, options)
elseif action == RESET then
  --include reset
else
  if not readRecord then
    --include record
  end
  if tenantKey and not fair then
    --include fair
  end
  if action == JUDGE or action == TAKE then
    --include charge
  elseif tenantKey and holdKey == 0 then -- an amendment
    apply(key, action, amount, detail, kind, count, period, capacity, options)
    if outcome == ALLOWED and count > 0 then fair.correctTokens(tenantKey, amount, period) end
  elseif action == GRANT then
    --include grant
  else
    --include settle
  end
end
