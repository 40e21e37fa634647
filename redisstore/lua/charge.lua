-- Decides a charge that is postpaid, or has a ban, a hold, headroom or a tenant, and sets the answer.

ban.left = 0
local banIsSound = banSpan == 0 or readRecord(banKey, ban, banSpan)
if flag >= POSTPAID then
  --include postpaid
elseif tenantKey then
  fair.take(key, action, amount, holdSpan, kind, count, period, capacity, options, headroom, tenantKey, weight)
elseif banIsSound then
  if ban.left > 0 then action = JUDGE end
  if kind == CONCURRENCY then detail = holdSpan end
  apply(key, action, amount, detail, kind, count, period, capacity, options)
else
  outcome = UNAVAILABLE
  --include blank
end

if outcome == LIMITED and flag == STARTS_BAN and ban.left == 0 then
  --include start_ban
end

if ban.left > 0 and outcome ~= UNAVAILABLE then -- nothing fits until the ban is over
  if outcome == LIMITED then
    wait = math.max(wait, ban.left)
  elseif outcome ~= NEVER then
    outcome, wait = LIMITED, ban.left
  end
  moreAfter = room > 0 and ban.left or math.max(moreAfter, ban.left)
  resetAfter = math.max(resetAfter, ban.left)
  room, change, commit = 0, 0, nil
  outcome = outcome + BANNED
elseif outcome == ALLOWED and action == TAKE and holdSpan > 0 then
  hold.left = holdSpan
  hold.receipt = change > 0 and receipt or 0
  hold.cost, hold.refundable = amount, amount
  hold.settled = false
  writeRecord(holdKey, hold, holdSpan)
end
