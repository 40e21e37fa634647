-- Forgets the key's usage and its ban, and sets the answer. A fixed window keeps its
-- grants and its record.

local stays = false
if kind == FIXED_WINDOW then
  local setKey, isWindow = false, true
  --include load
  local isOpen, isRecorded = expiry > now, figure4 == 1
  stays = sound and (isRecorded or isOpen and figure2 > 0)
  if stays and isOpen then
    if isRecorded then figure3 = math.min(figure3 + figure1, MAX_USED) end
    figure1 = 0
    --include rewrite
  end
end

if not stays then values[key], ttls[key] = false, DELETE end
values[banKey], ttls[banKey] = false, DELETE
if options and options.setKey > 0 then ttls[options.setKey] = DELETE end
outcome = ALLOWED
--include blank
