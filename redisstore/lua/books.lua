-- A period's record is its window's state, which stays until a later window needs the
-- key, and then moves to the key's history. An index only lists which keys have a
-- record in which periods. Both are sorted sets; docs/reference/redis.md has their members.
--
-- Invariant: if the state is of a period, it is that period's record, whatever the history says.

books = {}

local function whole(number) return string.format('%d', number) end

-- claim returns a set's size, and deletes a key that has been overwritten with another type.
local function claim(set)
  local size = redis.pcall('ZCARD', set)
  if type(size) == 'number' then return size end
  redis.call('UNLINK', set)
  return 0
end

-- periodAt returns the start and end of the window that holds now, if ends covers it.
function books.periodAt(ends, now)
  for offset = 1, #ends - 8, 8 do
    local start, ending = struct.unpack('<dd', ends, offset)
    if start <= now and now < ending then return start, ending end
  end
end

-- trim removes those of the listings that are too old.
local function trim(index, listings, now)
  for _, listing in ipairs(listings) do
    local isKept = #listing >= LISTING_BYTES and struct.unpack('>I7', listing, DIGEST_CHARS + 8) > now - RECORD_LIFE
    if not isKept then redis.call('ZREM', index, listing) end
  end
end

-- list adds a key's period to an index. A label is its book's digest, and then its text.
function books.list(index, history, state, label, start, ending, now)
  local book, text = label:sub(1, DIGEST_CHARS), label:sub(DIGEST_CHARS + 1)
  local size = claim(index)
  if size > 0 then -- this book's oldest, and a few anywhere, for books that are no longer written
    local aged = book .. struct.pack('>I7', math.max(now - RECORD_LIFE, 0))
    trim(index, redis.call('ZRANGE', index, '[' .. book, '(' .. aged, 'BYLEX', 'LIMIT', '0', 'MOST_TRIMMED'), now)
    local rank = now % size
    trim(index, redis.call('ZRANGE', index, whole(rank), whole(rank + 2)), now)
  end
  redis.call('ZADD', index, '0', book .. struct.pack('>I7I7', start, ending) .. state:sub(-DIGEST_CHARS) .. text)
  redis.call('PEXPIRE', index, 'BOOK_TTL')

  if claim(history) > 0 then redis.call('ZREMRANGEBYSCORE', history, '0', '0') end
  redis.call('ZADD', history, '0', label)
  redis.call('PEXPIRE', history, 'BOOK_TTL')
end

-- lastLabel returns the one that the key was last listed under, or ''.
function books.lastLabel(history)
  return redis.pcall('ZRANGEBYSCORE', history, '0', '0')[1] or ''
end

-- file puts a closed period's figures in a history, and removes those that are too old.
function books.file(history, ending, used, granted, now)
  claim(history)
  local score = whole(ending)
  redis.call('ZREMRANGEBYSCORE', history, score, score)
  redis.call('ZADD', history, score, struct.pack('<ddd', ending, used, granted))
  redis.call('ZREMRANGEBYSCORE', history, '(0', whole(now - RECORD_LIFE))
  redis.call('PEXPIRE', history, 'BOOK_TTL')
end

-- correct adds units, which may be negative, to a period in a history, if it is there.
function books.correct(history, ending, units, now)
  local member = redis.pcall('ZRANGEBYSCORE', history, whole(ending), whole(ending))[1]
  if not member or #member ~= FILED_BYTES then return false end
  local _, used, granted = struct.unpack('<ddd', member)
  books.file(history, ending, math.min(math.max(used + units, 0), MAX_USED), granted, now)
  return true
end
