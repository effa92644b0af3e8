-- Decides for some keys of a shared rate limiter, with the arithmetic of the local one.
--
-- KEYS[1] is the set of processes, and the others are states. docs/redis-format.md has their
-- layout, and script.rs that of the argument and the reply.
--
-- Lua's numbers are exact up to 2^53. So a name that ends in `_us` is microseconds since 1970, and
-- any other time is nanoseconds from now.

local spread = unpack
local pack, unpack, max, min, ceil = struct.pack, struct.unpack, math.max, math.min, math.ceil
local HEADER, TICKET, ENTRY, NEVER = '<ddddddddddBB', '<dddd', '<dd', -math.huge
local MOST_ENTRIES, TICKET_GRACE_US, PROCESS_MEMORY_MS = 128, 250000, 60000

local request = ARGV[1]
local calls, period, interval, burst, horizon, process, wants_count, cursor = unpack('<ddddddd', request)

local clock = redis.call('TIME')
local clock_us = clock[1] * 1000000 + clock[2]

local processes = 0
if wants_count == 1 then
    local now_ms = math.floor(clock_us / 1000)
    redis.call('ZADD', KEYS[1], now_ms, string.format('%.0f', process))
    redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now_ms - PROCESS_MEMORY_MS)
    redis.call('PEXPIRE', KEYS[1], PROCESS_MEMORY_MS)
    processes = redis.call('ZCARD', KEYS[1])
end

-- What the functions below need of the key that is being decided. They are few, because Lua makes
-- each of them anew in every run.

local now_us, tat, paused, last_start, logged, has_costs, log

-- The log of what was spent in the latest period.

local function end_of(at_us)
    return (at_us - now_us) * 1000 + period
end

-- When the log has room for `amount`, after as many whole periods as that needs.
local function room_for(amount)
    if logged + amount <= calls or burst > calls or (burst == 1 and has_costs == 0) then
        return 0
    end
    local periods = math.floor((amount - 1) / calls)
    local excess, at, room = logged + amount - periods * calls - calls, 1, 0
    while excess > 0 do
        local at_us, spent
        at_us, spent, at = unpack(ENTRY, log, at)
        excess, room = excess - spent, end_of(at_us)
    end
    return max(room, 0) + periods * period
end

-- Gives the time under which it is logged. The bucket is paid from `since` at the earliest.
local function spend(cost, start, since)
    tat = (tat > since and tat or since) + cost * interval
    local start_us, first, last = now_us + ceil(start / 1000), 1, #log
    while first < last do
        local at_us, spent = unpack(ENTRY, log, first)
        if end_of(at_us) > start then
            break
        end
        first, logged = first + 16, logged - spent
    end
    local entry = ''
    if cost > 0 and burst <= calls then
        logged = logged + cost
        if first < last then
            local at_us, spent = unpack(ENTRY, log, last - 15)
            start_us = max(start_us, at_us)
            if at_us == start_us or spent * 100 < calls or last - first >= MOST_ENTRIES * 16 - 1 then
                cost, last = cost + spent, last - 16
            end
        end
        entry = pack(ENTRY, start_us, cost)
    end
    log = first < last and log:sub(first, last) .. entry or entry
    return start_us
end

local function take_back(amount, spent_us)
    for at = 1, end_of(spent_us) > 0 and #log or 0, 16 do
        local at_us, spent = unpack(ENTRY, log, at)
        if at_us >= spent_us then
            local rest = spent > amount and pack(ENTRY, at_us, spent - amount) or ''
            log, logged = log:sub(1, at - 1) .. rest .. log:sub(at + 16), logged - min(amount, spent)
            return
        end
    end
end

-- When `cost` fits, if the holders of `tickets` go first.
local function slot_for(cost, tickets)
    local ahead, least_burst = 0, burst
    for at = 1, #tickets, 32 do
        -- A process with a larger burst would otherwise never leave room for one with a smaller.
        local _, their_cost, their_burst = unpack(TICKET, tickets, at)
        ahead, least_burst = ahead + their_cost, min(least_burst, their_burst)
    end
    cost = cost > 1 and cost or 1
    local spaced = tat + (cost < least_burst and ahead + cost - least_burst or ahead) * interval
    return max(spaced, room_for(ahead + cost), paused, last_start)
end

local GRANTED, REFUSED, QUEUED = 0, 1, 2
local states = redis.call('MGET', spread(KEYS, 2))
-- It has room for one key with one caller.
local reply, size = {pack('<d', processes), '', ''}, 1
for index = 1, #states do
    -- Reading the state.

    now_us, tat, paused, last_start, logged, has_costs, log = clock_us, 0, NEVER, 0, 0, 0, ''
    local state, born_us, skew_us, has_estimates = states[index], now_us, 0, 0
    -- The other processes' tickets, on either side of this one's. Without one, all are before it.
    local before, after, has_ticket = '', '', false
    if state then
        local written_us, old_interval, old_burst, tickets, at
        born_us, written_us, skew_us, old_interval, old_burst, tat, paused, last_start, logged, tickets,
            has_costs, has_estimates, at = unpack(HEADER, state)
        -- A clock that is set back must not stop time until it has caught up.
        if written_us - now_us > skew_us then
            skew_us = written_us - now_us
        end
        now_us = now_us + skew_us
        local passed = (now_us - written_us) * 1000
        tat, paused, last_start = tat - passed, paused - passed, last_start > passed and last_start - passed or 0

        -- As many slots as were owed under other settings are owed under these, and a pause goes on.
        if old_interval ~= interval or old_burst ~= burst then
            local from, to = 0, 0
            if paused > 0 then
                from, to = paused + (old_burst - 1) * old_interval, paused + (burst - 1) * interval
            else
                paused = NEVER
            end
            tat = to + math.floor(max(tat - from, 0) * interval / old_interval)
        end

        for _ = 1, tickets do
            local owner, _, _, ends_us, next_at = unpack(TICKET, state, at)
            if owner == process then
                has_ticket = true
            elseif ends_us > now_us and has_ticket then
                after = after .. state:sub(at, next_at - 1)
            elseif ends_us > now_us then
                before = before .. state:sub(at, next_at - 1)
            end
            at = next_at
        end
        log = state:sub(at)
    end

    -- The request: a pause, true costs, late starts, and then the callers in their order.

    local pause, corrections, renewals, asks
    pause, corrections, renewals, asks, cursor = unpack('<dddd', request, cursor)

    if pause > 0 and pause > paused then
        paused = pause
        tat = max(tat, paused + (burst - 1) * interval)
    end

    for _ = 1, corrections do
        local state_us, spent_us, paid_for, charged, actual
        state_us, spent_us, paid_for, charged, actual, cursor = unpack('<ddddd', request, cursor)
        if actual > charged then
            has_costs = actual > 1 and 1 or has_costs
            spend(actual - charged, 0, 0)
        elseif state_us == born_us then
            local amount = charged - actual
            -- Slots that lie before a start which has been promised cannot be used again.
            local unpaid = max((spent_us - now_us) * 1000 + paid_for - last_start, 0)
            tat = max(tat - min(amount * interval, unpaid), min(paused + (burst - 1) * interval, tat))
            take_back(amount, spent_us)
        end
    end

    local head = size + 1
    size, reply[head] = head, ''

    -- A slot is logged anew, unless a pause has come since or the log has given its room to others.
    for _ = 1, renewals do
        local state_us, spent_us, paid_for, cost
        state_us, spent_us, paid_for, cost, cursor = unpack('<dddd', request, cursor)
        size = size + 1
        local has_lapsed = burst <= calls and end_of(spent_us) <= 0
        if state_us == born_us and paused <= min((spent_us - now_us) * 1000, 0) and not has_lapsed then
            take_back(cost, spent_us)
            local paid = tat
            local moved_us = spend(cost, 0, 0)
            -- Spacing alone no longer keeps to the quota.
            tat, has_costs = paid, 1
            reply[size] = pack('<dddd', GRANTED, 0, moved_us, paid_for - (moved_us - spent_us) * 1000)
        else
            if has_lapsed then
                -- A burst after its next slot would go to newcomers, whose slots would lapse in turn.
                local amount = max(cost, 1)
                tat = max(tat, room_for(amount) + max(burst - amount, 0) * interval)
            end
            reply[size] = pack('<dddd', REFUSED, 0, 0, 0)
        end
    end

    local ticket, cost, asks_end = '', 1, cursor + asks * 24
    while cursor < asks_end and ticket == '' do
        local patience, is_estimate
        cost, patience, is_estimate, cursor = unpack('<ddd', request, cursor)
        has_costs = cost > 1 and 1 or has_costs
        local slot, answer, spent_us = slot_for(cost, before), nil, nil
        if slot > patience then
            answer = pack('<dddd', REFUSED, slot, 0, 0)
        elseif slot > horizon then
            ticket = pack(TICKET, process, cost, burst, now_us + ceil(slot / 1000) + TICKET_GRACE_US)
            answer = pack('<dddd', QUEUED, slot, 0, 0)
        else
            -- There is room for those ahead too, so it need not leave the first slot empty for them.
            last_start = before == '' and slot or slot_for(cost, '')
            -- A waiter that comes a little late for its turn does not delay all who follow it.
            spent_us = spend(cost, last_start, has_ticket and last_start == 0 and -horizon or last_start)
            has_ticket = false
            answer = pack('<dddd', GRANTED, last_start, spent_us, tat - (spent_us - now_us) * 1000)
            before, after, has_estimates = before .. after, '', is_estimate == 1 and 1 or has_estimates
        end
        size = size + 1
        reply[size] = answer

        -- Equal callers behind one that starts now are logged in one step, which is most of a crowd's cost.
        if spent_us and last_start == 0 and before == '' and cost > 0 and tat > 0 then
            local more, room = 0, burst <= calls and calls - logged or math.huge
            while cursor < asks_end and more + cost <= room and tat + (more + cost - burst) * interval <= 0 do
                local next_cost, next_patience, next_is_estimate, next_at = unpack('<ddd', request, cursor)
                if next_cost ~= cost or next_patience < 0 or next_is_estimate ~= is_estimate then
                    break
                end
                more, cursor, size = more + cost, next_at, size + 1
                reply[size] = pack('<dddd', GRANTED, 0, spent_us, tat + more * interval - (spent_us - now_us) * 1000)
            end
            if more > 0 then
                spend(more, 0, 0)
            end
        end
    end

    cursor = asks_end

    -- Writing the state, which expires once a new one would decide the same.

    local tickets = before .. ticket .. after
    local life = max(tat, 1)
    for at = 1, #tickets, 32 do
        local _, _, _, ends_us = unpack(TICKET, tickets, at)
        life = max(life, (ends_us - now_us) * 1000)
    end
    if log ~= '' then
        life = max(life, end_of((unpack(ENTRY, log, #log - 15))))
    end
    local header = pack(HEADER, born_us, now_us, skew_us, interval, burst, tat, paused, last_start, logged,
        #tickets / 32, has_costs, has_estimates)
    -- The server counts from the start of the script, in whole milliseconds, so one is added.
    redis.call('SET', KEYS[index + 1], header .. tickets .. log, 'PX', string.format('%d', ceil(life / 1000000) + 1))

    local room = room_for(1)
    reply[head] = pack('<dddddddd', born_us, size - head, paused, tat - burst * interval, room, cost,
        cost > 1 and room_for(cost) or room, has_estimates)
end
return table.concat(reply)
