-- Notes how key stands before it changes, so that request_end.lua can put it back.
-- An entry is three items of the journal: the key, its value and its TTL.

local last = journalLength + 3
journal[last - 2], journal[last - 1], journal[last] = key, values[key], ttls[key] or false
journalLength = last
