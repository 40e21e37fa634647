-- Reads the operation at position into key, the limit and the variables below.
-- wire.go describes the bytes.

local operationPosition = position
local action -- JUDGE, TAKE, AMEND, CANCEL, RESET, GRANT or PLAIN_RUN
local amount -- the cost, or the change in it
local detail -- a charge's patience, or an amendment's receipt
action, key, amount, detail, kind, count, period, capacity, position = read('<BHddBddd', input, position)
options = nil

local hasMore -- more charges of the same request follow
local isShadow -- it follows a request, and does not affect it
local extra = 0 -- units wanted beyond the cost, for a lease
local hasRecords, flag, banKey, banSpan, holdKey, holdSpan
local headroom, tenantKey, weight -- only if it yields to others

-- The action's high bits are marks. Lua has no bit operators, so they come off
-- from the greatest down.
if action >= FOLLOWS then
  hasMore = action >= MORE
  if hasMore then action = action - MORE end

  if action >= HAS_OPTIONS then
    action = action - HAS_OPTIONS
    givenOptions = givenOptions or {
      setKey = 0, buckets = 0, withheld = 0, age = 0, warmup = 0, ends = '', freed = 0,
      historyKey = 0, indexKey = 0, receiptStart = 0, label = '', moving = false,
    }
    options = givenOptions
    extra, options.setKey, options.buckets, options.withheld, options.age, options.warmup, options.ends,
      options.historyKey, options.indexKey, options.receiptStart, options.label, position =
      read('<dHBdddBc0HHdI4c0', input, position)
  end

  hasRecords = action >= HAS_RECORDS
  if hasRecords then
    action = action - HAS_RECORDS
    flag, banKey, banSpan, holdKey, holdSpan, position = read('<BHdHd', input, position)
    if action % FOLLOWS >= YIELDS then
      action = action - YIELDS
      headroom, tenantKey, weight, position = read('<BHH', input, position)
    end
  end

  isShadow = action >= FOLLOWS
  if isShadow then action = action - FOLLOWS end
end
