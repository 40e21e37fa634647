-- In a full Redis, an operation that may not take room is only judged. full.go
-- gives the permits, and room_end.lua is the other half.

local lacksRoom, correcting
if permits then
  local permit = permits:byte(answered) -- the reply starts with the time, so this counts from 1
  local present = values[key]
  if present and kind == FIXED_WINDOW and #present == STATE_BYTES then
    local _, _, expiry = read(STATE, present)
    present = expiry > batchTime -- or else it is only a closed period's record
  end
  local lacksTenant = tenantKey and tenantKey > 0 and not values[tenantKey]
  if lacksTenant and holdKey == 0 then present = false end -- with a hold, it comes out of the allowance
  lacksRoom = permit == PERMIT_NEVER or permit == PERMIT_IF_PRESENT and not present
  if lacksRoom then
    correcting = action ~= JUDGE and action ~= TAKE or flag == POSTPAID
    action = JUDGE
    if correcting or not present then flag = 0 end -- no postpaid charge, and no ban as a new key
  end
end
