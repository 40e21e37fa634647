-- Carries out the operation that decode.lua has read on each of a run of keys, and adds
-- the answers. It is apply.lua without what no plain charge needs; run.go says which are plain.

local lastKey
action, lastKey, position = read('<BH', input, position)
local deciding, isWindow = action ~= AMEND, kind == FIXED_WINDOW
local claim, setKey -- the included blocks ask after these

for key = key, lastKey do
  if late then
    outcome = LATE
    --include blank
  else
    --include load
    outcome, wait, change, granted = ALLOWED, 0, 0, 0
    local mustSave
    if not sound then
      apply(key, action, amount, detail, kind, count, period, capacity) -- it abandons the key
    else
      if isWindow then
        --include algorithms/window
      else
        --include algorithms/bucket
      end
      inUse = capacity + granted - room
      if change ~= 0 or mustSave then
        --include save
      end
      if not deciding then
        --include judge_report
      end
    end
  end
  --include answer
end
