-- The queue's state transitions, each atomic. local.py implements them under the same names.
-- ARGV: operation name, stream key, settings as JSON, then the operation's arguments.
--
--   extswap:queue:<model>           stream: one entry per active job; the entry id is the lease
--   extswap:queue:<model>:workers   sorted set: heartbeat expiry of each worker
--   extswap:job:<id>                hash: see below
--   extswap:key:<hash>              string: id of the job with this idempotency key
--   extswap:rate:<owner>            counter: requests in the current rate window
--   extswap:due                     sorted set: deadline of an active job, expiry of an ended job
--   extswap:bytes                   hash: reserved bytes of each job, and their `total`
--
-- Stored fields of a job hash whose names differ from those in base.py:
--
--   slices    slice_count               carry      resume_state
--   done      completed_slice_count     suspect    needs_isolation
--   digest    request_digest            on_trial   running_isolated
--
-- `result:<index>` holds a slice's result. `lease` exists only while the job is active.

local call = redis.call
local stream_key, settings = ARGV[2], cjson.decode(ARGV[3])
local workers_key = stream_key .. ':workers'
local GROUP, DUE_KEY, BYTES_KEY = 'workers', 'extswap:due', 'extswap:bytes'
local ENDED_CHANNEL = 'extswap:ended'
local time = call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)

local function get_job_key(id) return 'extswap:job:' .. id end
local function get_fields(id, ...) return unpack(call('HMGET', get_job_key(id), ...)) end
local function set_fields(id, ...) call('HSET', get_job_key(id), ...) end
local function delete_fields(id, ...) call('HDEL', get_job_key(id), ...) end
local function has_lease(id, lease) return get_fields(id, 'lease') == lease end
local function get_error_code(error_json) return cjson.decode(error_json)[1] end

local function pairs_to_table(list)
  local fields = {}
  for index = 1, #list, 2 do fields[list[index]] = list[index + 1] end
  return fields
end

local function get_reserved_bytes(id) return tonumber(call('HGET', BYTES_KEY, id) or 0) end

local function set_reserved_bytes(id, byte_count)
  local difference = byte_count - get_reserved_bytes(id)
  if difference == 0 then return end
  for _, field in ipairs({ id, 'total' }) do
    if call('HINCRBY', BYTES_KEY, field, difference) == 0 then call('HDEL', BYTES_KEY, field) end
  end
end

-- The keys also get a later TTL, in case no process is left to call sweep_expired.
local function set_due_time(id, delay_ms)
  call('ZADD', DUE_KEY, now_ms + delay_ms, id)
  for _, key in ipairs({ get_job_key(id), get_fields(id, 'key') or nil }) do
    call('PEXPIRE', key, delay_ms + settings.result_ttl_ms)
  end
end

local function delete_entry(stream, entry_id)
  call('XACK', stream, GROUP, entry_id)
  call('XDEL', stream, entry_id)
end

-- State transitions

local function enqueue_job(id)
  local stream, lease, completed_count = get_fields(id, 'stream', 'lease', 'done')
  if lease then delete_entry(stream, lease) end
  local state = completed_count == '0' and 'queued' or 'running'
  set_fields(id, 'lease', call('XADD', stream, '*', 'job', id), 'state', state)
  delete_fields(id, 'on_trial')
end

local function end_job(id, error_json)
  local stream, lease, completed_count = get_fields(id, 'stream', 'lease', 'done')
  if not lease then return end
  delete_entry(stream, lease)
  local result_bytes = 0
  if error_json then
    for index = 0, completed_count - 1 do delete_fields(id, 'result:' .. index) end
    local state = get_error_code(error_json) == 'cancelled' and 'cancelled' or 'failed'
    set_fields(id, 'state', state, 'error', error_json, 'done', 0)
  else
    for index = 0, completed_count - 1 do
      result_bytes = result_bytes + call('HSTRLEN', get_job_key(id), 'result:' .. index)
    end
    set_fields(id, 'state', 'done')
  end
  set_reserved_bytes(id, result_bytes)
  delete_fields(id, 'payload', 'carry', 'lease')
  set_due_time(id, settings.result_ttl_ms)
  call('PUBLISH', ENDED_CHANNEL, id)
end

local function store_result(id, result, resume_state)
  local completed_count = call('HINCRBY', get_job_key(id), 'done', 1)
  set_fields(id, 'result:' .. (completed_count - 1), result, 'carry', resume_state)
  delete_fields(id, 'suspect')
  local slice_count = tonumber((get_fields(id, 'slices')))
  local is_first_slice = completed_count == 1
  if is_first_slice then
    set_reserved_bytes(id, get_reserved_bytes(id) + #resume_state + #result * slice_count)
  end
  if completed_count == slice_count then
    end_job(id)
  elseif is_first_slice and get_reserved_bytes('total') > settings.max_queue_bytes then
    end_job(id, settings.queue_full_error)
  else
    enqueue_job(id)
  end
end

-- Handle a job whose worker died.
local function recover_job(id)
  if get_fields(id, 'on_trial') then
    end_job(id, settings.crash_error)
  else
    set_fields(id, 'suspect', 1)
    enqueue_job(id)
  end
end

-- Apply `transition` to each job leased to `consumer`, then delete the consumer.
local function remove_consumer(consumer, transition)
  for _, pending in ipairs(call('XPENDING', stream_key, GROUP, '-', '+', 10000, consumer)) do
    local lease = pending[1]
    local entry = call('XRANGE', stream_key, lease, lease)[1]
    local id = entry and entry[2][2]
    if id and has_lease(id, lease) then transition(id) else delete_entry(stream_key, lease) end
  end
  call('XGROUP', 'DELCONSUMER', stream_key, GROUP, consumer)
end

-- Operations, documented on the `Broker` protocol

local operations = { abort_job = end_job }

-- Returns a job id, 'conflict' or 'full'. The variadic arguments are field-value pairs.
function operations.submit_job(id, idempotency_key, request_digest, timeout_ms, payload, ...)
  local existing_id = idempotency_key ~= '' and call('GET', idempotency_key)
  if existing_id and call('EXISTS', get_job_key(existing_id)) == 1 then
    local existing_digest, error_json = get_fields(existing_id, 'digest', 'error')
    if existing_digest ~= request_digest then return 'conflict' end
    if not (error_json and settings.transient_error_codes[get_error_code(error_json)]) then
      return existing_id
    end
    operations.delete_job(existing_id)
  end
  if call('XLEN', stream_key) >= settings.max_queue_jobs
    or get_reserved_bytes('total') + #payload > settings.max_queue_bytes then
    return 'full'
  end
  set_fields(id, 'stream', stream_key, 'digest', request_digest, 'done', 0, 'payload', payload, ...)
  if idempotency_key ~= '' then
    call('SET', idempotency_key, id)
    set_fields(id, 'key', idempotency_key)
  end
  set_reserved_bytes(id, #payload)
  set_due_time(id, tonumber(timeout_ms))
  enqueue_job(id)
  return id
end

function operations.delete_job(id)
  local stream, lease, idempotency_key = get_fields(id, 'stream', 'lease', 'key')
  if lease then delete_entry(stream, lease) end
  set_reserved_bytes(id, 0)
  call('ZREM', DUE_KEY, id)
  call('DEL', get_job_key(id))
  if idempotency_key then call('DEL', idempotency_key) end
  if lease then call('PUBLISH', ENDED_CHANNEL, id) end
end

function operations.get_queue_stats()
  local worker_count = call('ZCOUNT', workers_key, '(' .. now_ms, '+inf')
  return { call('XLEN', stream_key), get_reserved_bytes('total'), worker_count }
end

function operations.count_request(owner)
  local key = 'extswap:rate:' .. owner
  local count = call('INCR', key)
  if count == 1 then call('PEXPIRE', key, settings.rate_window_ms) end
  return { count, call('PTTL', key) }
end

-- The second half of claim_tasks, whose blocking XREADGROUP cannot run in a script.
-- Returns the time and the values of the requested fields, or nil if the lease is stale.
function operations.start_task(id, lease, ...)
  if not has_lease(id, lease) then return delete_entry(stream_key, lease) end
  set_fields(id, 'state', 'running')
  return { now_ms, get_fields(id, ...) }
end

function operations.mark_running_isolated(id, lease)
  if has_lease(id, lease) then set_fields(id, 'on_trial', 1) end
end

-- `error_json` is empty on success.
function operations.complete_task(id, lease, error_json, result, resume_state)
  if not has_lease(id, lease) then return end
  if error_json ~= '' then end_job(id, error_json) else store_result(id, result, resume_state) end
end

function operations.release_tasks(consumer)
  remove_consumer(consumer, enqueue_job)
end

function operations.record_heartbeat(worker_name)
  call('ZADD', workers_key, now_ms + settings.heartbeat_ttl_ms, worker_name)
end

function operations.remove_worker(worker_name)
  call('ZREM', workers_key, worker_name)
  operations.sweep_expired()
end

function operations.sweep_expired()
  call('ZREMRANGEBYSCORE', workers_key, '-inf', now_ms)
  for _, id in ipairs(call('ZRANGEBYSCORE', DUE_KEY, '-inf', now_ms)) do
    local is_active = get_fields(id, 'lease')
    if is_active then end_job(id, settings.deadline_error) else operations.delete_job(id) end
  end
  for _, consumer_info in ipairs(call('XINFO', 'CONSUMERS', stream_key, GROUP)) do
    local consumer = pairs_to_table(consumer_info).name
    local worker_name = consumer:match('[^/]*')
    if not call('ZSCORE', workers_key, worker_name) then remove_consumer(consumer, recover_job) end
  end
end

-- Checked on every call, because Redis is empty after a restart.
if call('EXISTS', stream_key) == 0 then
  call('XGROUP', 'CREATE', stream_key, GROUP, 0, 'MKSTREAM')
end
return operations[ARGV[1]](unpack(ARGV, 4))
