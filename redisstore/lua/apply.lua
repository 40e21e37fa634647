-- apply carries out an action on one key's state, and sets the answer.
--
-- An algorithm is a block that reads apply's arguments and what load.lua defines.
-- It sets room, moreAfter, resetAfter and receipt, and the rest of the answer where
-- that is not "allowed at once, and nothing changed". It leaves the new state in
-- expiry and figure1 to figure4.
--
-- One with a sorted set is a function instead, since the set may be missing or not
-- ours, and only a call can catch that. It returns the expiry and five figures. A
-- charge must not write to the set, but leave that to commit.
--
-- run.lua includes the blocks of buckets and fixed windows too.
--
-- Only fair.lua gives a claim: the charge must leave claim.reserve units free.

local stepLog, stepSlots, books -- made when the batch first needs them

local function apply(key, action, amount, detail, kind, count, period, capacity, options, claim)
  local deciding = action == JUDGE or action == TAKE -- or else amending, which is never refused
  local isWindow = kind == FIXED_WINDOW
  if count == 0 and not isWindow then -- a window may have a grant
    outcome = deciding and NEVER or ALLOWED
    --include blank
    return
  end

  local setKey = options and options.setKey > 0 and options.setKey
  if setKey then values[setKey] = false end -- a string under that name is not ours to write back
  --include load

  outcome, wait, change, commit, granted = ALLOWED, 0, 0, nil, 0
  local mustSave -- the state has changed, even if its usage has not
  local keptUntil -- when its TTL is to end, if that is long after its expiry
  if not sound then
    -- There is no state to judge by.
  elseif kind == TOKEN_BUCKET or kind == LEAKY_BUCKET then
    --include algorithms/bucket
  elseif isWindow then
    --include algorithms/window
  elseif kind == SLIDING_COUNTER then
    --include algorithms/counter
  elseif kind == SLIDING_LOG or kind == SLIDING_WINDOW then
    if not stepLog then
      --include algorithms/log
    end
    sound, expiry, figure1, figure2, figure3, figure4, figure5 = pcall(stepLog,
      action, amount, detail, kind, count, period, options, now, expiry, figure1, figure2, figure3, figure4, figure5)
  elseif kind == CONCURRENCY then
    if not stepSlots then
      --include algorithms/slots
    end
    sound, expiry, figure1, figure2, figure3, figure4, figure5 = pcall(stepSlots,
      action, amount, detail, count, period, options, claim, now, expiry, figure1, figure2, figure3, figure4)
  else
    error('no algorithm has the number ' .. kind)
  end

  if not sound then
    local longestUse = 2 * period
    if kind == CONCURRENCY then
      longestUse = 60e6
    elseif kind == TOKEN_BUCKET or kind == LEAKY_BUCKET then
      longestUse = period * (capacity / count)
    end
    --include abandon
    outcome = UNAVAILABLE
    --include blank
    return
  end

  inUse = capacity + granted - room
  if change ~= 0 or mustSave then
    --include save
    if keptUntil then ttls[key] = keptUntil end
    -- The set lives as long as its state. A write may have made it anew, with no TTL.
    local hasSet = setKey and not (kind == CONCURRENCY and figure3 == 1) -- a lone holder of slots has none
    if hasSet and (commit or amount < 0 or not ttlStands) then ttls[setKey] = ttlEnd end
  end
end
