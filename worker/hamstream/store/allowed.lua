#!lua flags=no-writes,allow-stale
-- Which of these commands the user may not run. None of them is run.
local refused = {}
for _, command in ipairs(cmsgpack.unpack(ARGV[1])) do
  if not redis.acl_check_cmd(unpack(command)) then refused[#refused + 1] = command[1] end
end
return refused
