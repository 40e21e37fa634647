-- Settles a hold at the cost in amount or, given a holdSpan, renews it. Sets the answer.
--
-- Invariant: no more goes back to a state than the hold put there.

local renewing = holdSpan > 0
--include blank
if count == 0 and kind ~= FIXED_WINDOW then
  outcome = ALLOWED
elseif not readRecord(holdKey, hold, period) then
  outcome = UNAVAILABLE
elseif hold.left == 0 and count == 0 then -- a window that admits nothing has no holds to miss
  apply(key, AMEND, 0, 0, kind, count, period, capacity, options)
  if granted > 0 then outcome = NEVER end
  --include blank
elseif hold.left == 0 or hold.settled and renewing then
  outcome = NEVER
elseif hold.settled then -- a repeat, which only learns how the state stands
  apply(key, AMEND, 0, 0, kind, count, period, capacity, options)
  local costIsFinal = hold.refundable > hold.cost
  local namesAnother = amount ~= KEEP_COST and amount ~= hold.cost and kind ~= CONCURRENCY
  if outcome == ALLOWED and costIsFinal and namesAnother then outcome = outcome + CONFLICT end
else
  amend = amend or function(how, units, ofReceipt)
    apply(key, how, units, ofReceipt, kind, count, period, capacity, options)
    if commit then commit() end
  end
  outcome = nil -- until an amendment sets the answer

  local cost = amount == KEEP_COST and hold.cost or amount
  local excess = math.min(hold.cost - cost, hold.refundable)
  local heldCost, heldReceipt = hold.cost, hold.receipt
  hold.settled = not renewing
  hold.left = math.max(hold.left, holdSpan)

  if kind == CONCURRENCY then -- slots are freed whatever the cost, and a renewal takes them again
    options.freed = 0
    if hold.cost > 0 then amend(AMEND, -hold.cost, hold.receipt) end
    if renewing and options.freed > 0 then
      amend(AMEND, options.freed, hold.left)
      hold.receipt = receipt
    end
  elseif not renewing then
    if excess ~= 0 then amend(action, -excess, hold.receipt) end
  elseif excess < 0 then -- the raise gets a new receipt, which must cover what can still go back
    local raise = -excess
    if kind == LEAKY_BUCKET then -- only its newest charge can go back
      amend(AMEND, 0, 0)
      if hold.receipt ~= receipt then hold.refundable = 0 end
    elseif kind ~= TOKEN_BUCKET and hold.refundable > 0 then -- the earlier part moves to the present
      if options then options.moving = true end -- what cannot move stays in its record
      amend(AMEND, -hold.refundable, hold.receipt)
      if options then options.moving = false end
      raise = raise - change
      hold.refundable = 0
    end
    amend(AMEND, raise, 0)
    hold.cost = cost
    hold.refundable = hold.refundable + raise
    hold.receipt = receipt
  end
  if not outcome then amend(AMEND, 0, 0) end

  if tenantKey and outcome == ALLOWED then
    if kind ~= CONCURRENCY then
      fair.correctTokens(tenantKey, renewing and math.max(-excess, 0) or -excess, period)
    elseif heldCost > 0 then
      local span, newReceipt = renewing and hold.left or 0, options.freed > 0 and hold.receipt
      fair.moveSlots(tenantKey, heldCost, heldReceipt, span, newReceipt, count, period, options)
    end
  end

  if outcome == ALLOWED then
    -- Earlier releases leave the estimate in a settled hold, and never more refundable than that.
    if not renewing then hold.cost, hold.refundable = cost, cost + 1 end
    if flag == FORGET and not renewing then hold.left = 0 end
    local settledInTime = flag == HAS_GRACE and not renewing and hold.left > GRACE
    if settledInTime then hold.left = hold.left - GRACE end
    writeRecord(holdKey, hold, period)
    local mayBan = banSpan > 0 and not renewing and room <= 0
    if mayBan and readRecord(banKey, ban, banSpan) and ban.left == 0 then
      --include start_ban
      outcome = outcome + BANNED
    end
  end
end
wait, change, commit = 0, 0, nil -- the answer has no receipt, and amend has committed
