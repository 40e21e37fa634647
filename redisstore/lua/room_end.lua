-- A refusal needs no room, and stands, unless the cost had to be recorded.
if lacksRoom and (outcome == ALLOWED or correcting) then
  outcome = NO_ROOM
  --include blank
end
