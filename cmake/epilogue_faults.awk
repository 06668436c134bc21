# Finds what an epilogue uses and the GPU lacks, in the PTX of the probes of kernels/functor_check.cuh.
# usage: awk -f epilogue_faults.awk PLAIN.ptx OPTIMISED.ptx
#
# nvcc gives every host-only function and variable the address 0, so a fault is a call or an access through a mere
# number. The optimiser deletes most of those, so they are looked for in the plain, unoptimised code. The optimised code
# adds the addresses that went through memory, as in a std::span, where the access has become a trap.
#
# Each fault is printed as tab-separated fields: its kind; the lines of PLAIN.ptx that must all run for it to happen;
# and its place in the source, followed by its callers'.

# ---- Reading. Each routine gets the definitions of its 64-bit registers, and a list of events.

FNR == 1 { optimised = pass++ }

$1 == ".file" {
  split($0, quoted, "\"")
  path[optimised, $2] = quoted[2]
}

/^(\.[a-z]+ +)?\.(func|entry) / {
  name = $NF
  sub(/\(\)?$/, "", name)
  routine = optimised SUBSEP name
  events[routine] += 0
  if (name ~ /probe_epilogue/) probes[++probe_count] = routine
}

# `place` lists file,line,column for the current instruction, and for each call that it was inlined at.
$1 == ".loc" && $3 != 0 {
  place = $2 "," $3 "," ($4 + 0)
  outer = $(NF - 3) == "inlined_at" ? " " latest[$(NF - 2) "," $(NF - 1) "," $NF] : ""
  latest[place] = place outer
  place = place outer
}

{ sub(/^[ \t]*(@!?%p[0-9]+)?[ \t]*/, "") }

!optimised && /\.u64 _ZTV/ { has_function_addresses = 1 } # in a table of virtual functions
!optimised && $1 ~ /^mov/ && (0, bare($3)) in events { has_function_addresses = 1 }

$2 ~ /^%rd[0-9]+,$/ {
  is_result = $3 ~ /^\[retval0/
  definitions[routine, bare($2)] = definitions[routine, bare($2)] (is_result ? "result - " last_call ";" : $0)
}

$1 ~ /^setp\.(eq|ne)\..64$/ && $4 == "0;" { tested_for_null[routine, bare($3)] = 1 }

$1 == "st.param.b64" && $2 ~ /^\[param[0-9]+(\+0)?\],$/ { pending = pending " " (substr($2, 7) + 0) " " bare($3) }
$1 == "st.param.b64" && $2 ~ /^\[func_retval0(\+0)?\],$/ { returned[routine] = bare($3) }

$1 ~ /^call(\.uni)?$/ {
  last_call = add_event("call")
  arguments[last_call] = pending
  pending = ""
  for (callee = $0; callee !~ /;/ && (getline more) > 0;) callee = callee more
  sub(/^call(\.uni)?[ \t]*(\([^)]*\),)?[ \t]*/, "", callee)
  sub(/[,;].*/, "", callee)
  operand[last_call] = callee
}

$1 == "trap;" { add_event("trap") }

$1 ~ /^(ld|st|atom|red)\./ && match($0, /\[(%rd)?[0-9]+/) {
  operand[add_event("access")] = substr($0, RSTART + 1, RLENGTH - 1)
}

function bare(word) { return substr(word, 1, length(word) - 1) } # without its comma or semicolon

function add_event(what) {
  event[routine, ++events[routine]] = ++event_count
  kind[event_count] = what
  line[event_count] = FNR
  places[event_count] = place
  return event_count
}

# ---- Following the calls. A frame is one call of a routine, and knows which arguments and results are numbers.

# Whether a value is made of constants and indices alone, with no pointer among them.
function is_number(routine, frame, value) {
  split("", visited)
  return has_no_pointer(routine, frame, value)
}

function has_no_pointer(routine, frame, value,    parts, count, i, words, size, j) {
  if (value ~ /^(-|%p)?[0-9]+$/ || value in visited) return 1
  if (!((routine, value) in definitions)) return 0
  visited[value] = 1
  count = split(definitions[routine, value], parts, ";")
  for (i = 1; i < count; i++) {
    size = split(parts[i], words, /[ \t,]+/)
    if (words[1] == "result") {
      if (!number_result[frame, words[3]]) return 0
    } else if (words[1] ~ /^ld\.param/ && match(words[3], /[0-9]+\]$/)) {
      if (!number_argument[frame, substr(words[3], RSTART) + 0] || (routine, value) in tested_for_null) return 0
    } else if (words[1] ~ /^(add|mov|selp)\./) {
      for (j = 3; j <= size; j++) if (!has_no_pointer(routine, frame, words[j])) return 0
    } else if (words[1] !~ /^(mul|shl|cvt)\./) return 0
  }
  return 1
}

function in_source(list,    count, entries, i, at, out) {
  count = split(list, entries, " ")
  for (i = 1; i <= count; i++) {
    split(entries[i], at, ",")
    if (path[optimised, at[1]] !~ /functor_check\.cuh$/) out = out "\t" path[optimised, at[1]] ":" at[2] ":" at[3]
  }
  return out
}

function fault(what, at, lines, callers) {
  print what "\t" (optimised ? "-" : lines line[at]) in_source(places[at] " " callers)
}

# Reports the faults of one call of a routine, and returns whether its result is a number.
function follow(routine, frame, lines, callers,    i, at, inner, words, count, j) {
  if (running[routine]) return 0
  running[routine] = 1
  for (i = 1; i <= events[routine]; i++) {
    at = event[routine, i]
    if (kind[at] == "access") {
      if (is_number(routine, frame, operand[at])) fault("variable", at, lines, callers)
    } else if (kind[at] == "trap") {
      if (!optimised) has_own_trap = 1
      else if (!has_own_trap) fault("variable", at, lines, callers)
    } else if (operand[at] !~ /^%/) {
      inner = ++frame_count
      count = split(arguments[at], words, " ")
      for (j = 1; j < count; j += 2) number_argument[inner, words[j]] = is_number(routine, frame, words[j + 1])
      number_result[frame, at] = follow(optimised SUBSEP operand[at], inner, lines line[at] " ", places[at] " " callers)
    } else if (is_number(routine, frame, operand[at])) {
      fault("call", at, lines, callers)
    } else if (!has_function_addresses) {
      fault("pointer", at, lines, callers) # the GPU's code took no address, so this one came from the host
    }
  }
  running[routine] = 0
  return routine in returned && is_number(routine, frame, returned[routine])
}

END {
  for (probe = 1; probe <= probe_count; probe++) {
    optimised = probes[probe] ~ /^1/
    follow(probes[probe], ++frame_count, "", "")
  }
}
