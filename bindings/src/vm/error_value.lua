-- The `__index` of error values, which gives them the methods of their message.

---@param problem { message: string }
---@param name any
---@return function?
return function(problem, name)
  local message = problem.message
  -- String methods depend on the calling script, which is sure to be on the stack only now.
  local method = message[name]
  return method and function(_, ...) return method(message, ...) end
end
