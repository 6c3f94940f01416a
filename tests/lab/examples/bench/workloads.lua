-- Workloads that sysbench does not come with, on the table that it prepares.

sysbench.cmdline.options = {
  workload = { "orm, missing, scan or request", "orm" },
  table_size = { "rows in the table", 100000 },
  before_key = { "a lookup's text before its key", "" },
  after_key = { "a lookup's text after its key", "" },
}

-- What Django sends on each new connection.
local OPENING = {
  "SET NAMES utf8mb4",
  "set autocommit=0",
  "set autocommit=1",
  "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
}

local driver, connection
local workloads = {}

local function look_up(lowest, highest)
  local key = sysbench.rand.uniform(lowest, highest)
  connection:query(sysbench.opt.before_key .. key .. sysbench.opt.after_key)
end

function workloads.orm()
  look_up(1, sysbench.opt.table_size)
end

function workloads.missing()
  look_up(sysbench.opt.table_size + 1, 1000000000)
end

function workloads.scan()
  connection:query("SELECT * FROM sbtest1 WHERE id <= 10000")
end

function workloads.request()
  connection:disconnect()
  connection = driver:connect()
  for _, statement in ipairs(OPENING) do
    connection:query(statement)
  end
  for _ = 1, 3 do
    workloads.orm()
  end
end

function thread_init()
  driver = sysbench.sql.driver()
  connection = driver:connect()
end

function event()
  workloads[sysbench.opt.workload]()
end
