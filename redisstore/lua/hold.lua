-- Operations with a ban or a hold: a few calls of apply, on the state and on the
-- records beside it. A hold is the record of one charge, by which it is
-- corrected from anywhere, and only once.
--
-- Invariant: no more goes back to a state than the hold put there.

local ban, hold = {}, {}

-- use reads or writes a record, and reports whether it was sound.
local function use(action, key, record, span)
  return apply(key, action, 0, 0, RECORD, 1, span, 1, record) ~= UNAVAILABLE
end

local function startBan(key, span)
  ban.left, ban.receipt, ban.cost, ban.refundable = span, 0, 0, 0
  use(AMEND, key, ban, span)
end

-- correct settles the hold at the cost or, with a span, renews it.
local function correct(on, kind, options, cost, span, refund)
  local excess = math.min(hold.cost - cost, hold.refundable)
  hold.settled, hold.left = span == 0, math.max(hold.left, span)
  if kind == CONCURRENCY then
    options.freed = 0
    if hold.cost > 0 then on(AMEND, -hold.cost, hold.receipt) end
    if span > 0 and options.freed > 0 then hold.receipt = select(2, on(AMEND, options.freed, hold.left)) end
  elseif span == 0 then
    if excess ~= 0 then on(refund, -excess, hold.receipt) end
  elseif excess < 0 then -- the raise gets a new receipt, which must cover what can still go back
    local more = -excess
    if kind == LEAKY_BUCKET and hold.receipt ~= select(2, on(AMEND, 0, 0)) then
      hold.refundable = 0
    elseif kind > LEAKY_BUCKET and hold.refundable > 0 then
      more, hold.refundable = more - on(AMEND, -hold.refundable, hold.receipt), 0
    end
    hold.cost, hold.refundable, hold.receipt = cost, hold.refundable + more, select(2, on(AMEND, more, 0))
  end
end

local function amend(key, action, cost, kind, count, period, capacity, options, flags, banKey, banSpan, holdKey, span)
  if count == 0 then return ALLOWED end
  if not use(JUDGE, holdKey, hold, period) then return UNAVAILABLE end
  if hold.left == 0 or hold.settled and span > 0 then return NEVER end

  local outcome, room, grows, reset
  local function on(act, amount, receipt)
    local _, change, commit
    outcome, _, room, grows, reset, change, receipt, commit = apply(key, act, amount, receipt, kind, count, period, capacity, options)
    if commit then commit() end
    return change or 0, receipt
  end
  local repeated = hold.settled
  if not repeated then correct(on, kind, options, cost < 0 and hold.cost or cost, span, action) end
  if not outcome then on(AMEND, 0, 0) end
  if repeated or outcome ~= ALLOWED then return outcome, 0, room, grows, reset, 0 end

  if flags == FORGET and span == 0 then hold.left = 0 end
  use(AMEND, holdKey, hold, period)
  if banSpan > 0 and span == 0 and room <= 0 and use(JUDGE, banKey, ban, banSpan) and ban.left == 0 then
    startBan(banKey, banSpan)
    outcome = outcome + BANNED
  end
  return outcome, 0, room, grows, reset, 0
end

return function(key, action, amount, detail, kind, count, period, capacity, options, flags, banKey, banSpan, holdKey, span)
  if action > TAKE then
    return amend(key, action, amount, kind, count, period, capacity, options, flags, banKey, banSpan, holdKey, span)
  end
  ban.left = 0
  if banSpan > 0 and not use(JUDGE, banKey, ban, banSpan) then return UNAVAILABLE end
  if ban.left > 0 then action = JUDGE end
  local outcome, wait, room, grows, reset, change, receipt, commit =
    apply(key, action, amount, kind == CONCURRENCY and span or detail, kind, count, period, capacity, options)
  if outcome == UNAVAILABLE then return outcome end
  if outcome == LIMITED and flags == STARTS_BAN and ban.left == 0 then startBan(banKey, banSpan) end
  if ban.left > 0 then
    if outcome ~= NEVER then outcome, wait = LIMITED, math.max(outcome == LIMITED and wait or 0, ban.left) end
    return outcome + BANNED, wait, 0, math.max(room > 0 and 0 or grows, ban.left), math.max(reset, ban.left), 0
  end
  if outcome == ALLOWED and action == TAKE and span > 0 then
    hold.left, hold.receipt, hold.cost, hold.refundable, hold.settled = span, change > 0 and receipt or 0, amount, amount, false
    use(AMEND, holdKey, hold, span)
  end
  return outcome, wait, room, grows, reset, change, receipt, commit
end
