-- Lets a corrupt key expire after longestUse, when the usage that is lost would have lapsed.
redis.call('PEXPIRE', KEYS[key], string.format('%d', longestUse / 1000 + 1), 'LT')
