-- The script carries out a batch of operations. It reads every key at the start,
-- works on copies, and writes those that changed at the end.
--
-- script.go pastes in each included file, and fills in the names in capitals.
-- Redis makes every table and closure anew on each run, and they are most of what
-- Lua costs. So most files are blocks, not functions: each says at its top which
-- variables it reads, and which it sets.

local input, call, pack, read = ARGV[1], redis.call, struct.pack, struct.unpack
local permits = ARGV[2] -- given only when Redis is full

--include arith
--include clock

-- The batch's copy of each key, by its number in KEYS: its value, or false.
local values = call('MGET', unpack(KEYS, 1, stateCount))
-- For each key that has changed, when its TTL is to end, or KEEP_TTL, or DELETE.
local ttls = {false}

-- While a request can still be undone, this lists what it changed: see journal.lua.
local journal, journalLength

-- The answer to the operation in hand.
local outcome
local wait -- the delay if it is allowed, or the retry time if it is limited
local room -- the largest cost that fits afterwards; negative in debt
local inUse -- debt included
local granted -- to a fixed window
local unrecorded -- its window could not be listed in its book
local moreAfter -- how long until there is more room
local resetAfter -- how long until there is all of it
local change -- in usage; the state is saved only if this is not 0
local receipt -- what a refund of this charge must show
local commit -- a function that writes to the sorted set, once the whole request is allowed

--include apply

-- These are made when the batch first needs them.
local givenOptions, journalSpace, readRecord, writeRecord, ban, hold, amend, fair

-- What the operation in hand is on; see decode.lua. These outlive it so that amend is made only once.
local key -- the number of its state
local kind, count, period, capacity -- the limit
local options -- the rest of the limit, if there is any

-- The request in hand. It is one operation, or several charges that stand or fall together.
local requestPosition, answeredBefore, commits
local refused = false -- one of its charges was, so all are only judged
local verdict -- the outcome of the latest request, which its shadows follow

local answers, answered, inputBytes = {pack('<d', batchTime), false}, 1, #input
while position <= inputBytes do
  --include decode
  if action == PLAIN_RUN then
    --include run
  else
    --include request_begin
    --include room_begin
    --include operation
    --include room_end
    do
      --include reply
    end
    --include request_end
  end
end

--include write

if answered == 2 then return answers[1] .. answers[2] end
return table.concat(answers)
