#!/usr/bin/env bash
# Tries on real Azure what no stand-in can: Entra login, the OPENROWSET view with every type,
# restore, and the deployed queue functions. Only for a scratch database; see docs/deploy.md.
#
# Exit status: 0 passed, 1 failed, 2 refused to start.
set -euo pipefail

refuse() {
  echo "smoke-test.sh: $*" >&2
  exit 2
}

if [[ $# -gt 0 || -z ${TIDEMARK_WAREHOUSE:-} || -z ${TIDEMARK_LAKE:-} || -z ${TIDEMARK_URL:-} || -z ${TIDEMARK_KEY:-} ]]; then
  refuse "it takes no arguments. Run \`az login\`, and set
  TIDEMARK_WAREHOUSE   Server=…;Database=… of a scratch database
  TIDEMARK_LAKE        the deployment's ArchiveLakeLocation
  TIDEMARK_URL         its appUrl
  TIDEMARK_KEY         a function key
  TIDEMARK_APP_USER    its identityName, unless that is tidemark"
fi
for program in tidemark curl jq; do
  command -v "$program" >/dev/null || refuse "$program is not on the PATH"
done
[[ $TIDEMARK_LAKE == adls://* ]] || refuse "TIDEMARK_LAKE must be an adls:// address, as the view needs it"
[[ $TIDEMARK_URL == https://* ]] || refuse "TIDEMARK_URL must begin with https://"
# Either would take the place of the Azure CLI's login.
if jq -ne 'env.TIDEMARK_WAREHOUSE | test("(^|;) *(password|pwd|authentication) *="; "i")' >/dev/null; then
  refuse "leave Password and Authentication out of TIDEMARK_WAREHOUSE"
fi

readonly SCHEMA=TidemarkSmoke
# New names each time, so that what a failed run left behind is not in the way.
stamp=$(jq -n 'now | floor')
readonly BY_CLI=$SCHEMA.Cli$stamp BY_APP=$SCHEMA.App$stamp

readonly EMOJI='CAST(0x3DD800DE AS nvarchar(2))'
# column|type|lowest|highest|awkward
readonly TYPES="\
Bit|bit|0|1|1
TinyInt|tinyint|0|255|128
SmallInt|smallint|-32768|32767|-1
Int|int|-2147483648|2147483647|-1
BigInt|bigint|-9223372036854775808|9223372036854775807|9007199254740993
Real|real|-3.4E38|3.4E38|0.1E0
Float|float|-1.79E308|1.79E308|0.1E0 + 0.2E0
Decimal9|decimal(9,2)|-9999999.99|9999999.99|-0.01
Decimal18|numeric(18,0)|-999999999999999999|999999999999999999|0
Decimal38|decimal(38,20)|-999999999999999999.99999999999999999999|999999999999999999.99999999999999999999|0.00000000000000000001
SmallMoney|smallmoney|-214748.3648|214748.3647|0.0001
Money|money|-922337203685477.5808|922337203685477.5807|-0.0001
Date|date|'0001-01-01'|'9999-12-31'|'1582-10-10'
Time0|time(0)|'00:00:00'|'23:59:59'|'12:00:01'
Time7|time(7)|'00:00:00.0000001'|'23:59:59.9999999'|'12:34:56.1234567'
SmallDateTime|smalldatetime|'1900-01-01T00:00:00'|'2079-06-06T23:59:00'|'1969-12-31T23:59:00'
DateTime|datetime|'1753-01-01T00:00:00'|'9999-12-31T23:59:59.997'|'2020-02-29T12:00:00.003'
DateTime3|datetime2(3)|'0001-01-01T00:00:00'|'9999-12-31T23:59:59.999'|'2999-01-01T00:00:00'
DateTime7|datetime2(7)|'0001-01-01T00:00:00.0000001'|'9999-12-31T23:59:59.9999999'|'1969-12-31T23:59:59.9999999'
Offset0|datetimeoffset(0)|'0001-01-01T00:00:00+00:00'|'9999-12-31T23:59:59+00:00'|'2020-01-01T00:00:00-03:30'
Offset7|datetimeoffset(7)|'0001-01-01T00:00:00.0000001-14:00'|'9999-12-31T23:59:59.9999999+14:00'|'2020-01-01T00:00:00.1234567+05:45'
Char|char(5)|''|'abcde'|NCHAR(233)
VarChar|varchar(8000)|''|REPLICATE('x', 8000)|N'a' + NCHAR(0) + NCHAR(233) + N'  '
VarCharMax|varchar(max)|''|REPLICATE(CAST('0123456789' AS varchar(max)), 200000)|'a' + CHAR(13) + CHAR(10)
NChar|nchar(5)|N''|N'abcde'|NCHAR(20013)
NVarChar|nvarchar(4000)|N''|REPLICATE(NCHAR(20013), 4000)|NCHAR(65279) + N'a' + NCHAR(0) + $EMOJI + N' '
NVarCharMax|nvarchar(max)|N''|REPLICATE(CAST(N'abc' + $EMOJI AS nvarchar(max)), 200000)|NCHAR(0)
Text|text|''|REPLICATE(CAST('x' AS varchar(max)), 70000)|N'caf' + NCHAR(233)
NText|ntext|N''|REPLICATE(CAST(NCHAR(20013) AS nvarchar(max)), 70000)|$EMOJI
Xml|xml|N'<a/>'|N'<a b=\"1\">&lt;&amp;</a><c/>'|CONVERT(xml, N'<a> <b/> </a>', 1)
Binary|binary(4)|0x00000000|0xFFFFFFFF|0x01
VarBinary|varbinary(8000)|0x|CAST(REPLICATE('z', 8000) AS varbinary(8000))|0x00FF0000
VarBinaryMax|varbinary(max)|0x|CAST(REPLICATE(CAST('0123456789' AS varchar(max)), 200000) AS varbinary(max))|0x00
Image|image|0x|CAST(REPLICATE(CAST('z' AS varchar(max)), 70000) AS varbinary(max))|0xFF00
Two words.and a dot|int|1|2|3
Guid|uniqueidentifier|'00000000-0000-0000-0000-000000000000'|'FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF'|'00112233-4455-6677-8899-AABBCCDDEEFF'"

definitions='' names='' lowest='' highest='' awkward='' cells=''
while IFS='|' read -r column type low high odd; do
  definitions+=", [$column] $type NULL" names+=", [$column]" lowest+=", $low" highest+=", $high" awkward+=", $odd"
  value="t.[$column]"
  [[ $type != *text ]] || value="CAST($value AS nvarchar(max))"
  # As bytes, since = overlooks case, trailing spaces and offsets. The last byte makes trailing zeros count.
  cells+="('$column', CAST($value AS varbinary(max)) + 0x01), "
done <<<"$TYPES"
cells+="('Version', CAST(t.Version AS varbinary(max)) + 0x01)"

tm() { tidemark --credential azure-cli --json "$@"; }
sql() { tm query "$1"; }

# expect TEST COMMAND...: the command must succeed, and its JSON must pass the jq test.
expect() {
  local output
  if output=$("${@:2}") && [[ -n $output ]] && jq -e "$1" <<<"$output" >/dev/null; then return; fi
  echo "${output:0:2000}" >&2
  return 1
}

succeeds() { expect true "$@"; }

failures=0
check() {
  if "${@:2}"; then
    echo "ok      $1"
  else
    echo "FAILED  $1"
    failures=$((failures + 1))
  fi
}

# A check that the rest depends on.
require() {
  local before=$failures
  check "$@"
  ((failures == before)) || exit 1
}

cells_of() { echo "SELECT t.Id, c.Name, c.Bytes FROM $1 t CROSS APPLY (VALUES $cells) c (Name, Bytes)"; }

# Rows 1 to 4 are old enough to archive. Row 5 is half a year old, and stays.
make_table() {
  succeeds sql "IF SCHEMA_ID('$SCHEMA') IS NULL EXEC ('CREATE SCHEMA $SCHEMA')" &&
    succeeds sql "CREATE TABLE $1 (Id int NOT NULL PRIMARY KEY, Happened date NOT NULL, Version rowversion$definitions)" &&
    succeeds sql "
      INSERT INTO $1 (Id, Happened$names) VALUES (1, '2001-01-01'$lowest);
      INSERT INTO $1 (Id, Happened$names) VALUES (2, '2001-01-01'$highest);
      INSERT INTO $1 (Id, Happened$names) VALUES (3, '2001-01-01'$awkward);
      INSERT INTO $1 (Id, Happened) VALUES (4, '2001-01-01');
      INSERT INTO $1 (Id, Happened$names) VALUES (5, DATEADD(month, -6, GETUTCDATE())$awkward);
      SELECT * INTO $1_Saved FROM ($(cells_of "$1")) s" &&
    succeeds tm table add "$1" --source smoke --row-id Id --mode business --column Happened --retention 1y
}

# matches_saved TABLE ROWS [COLUMN TO SKIP]. It counts too, since EXCEPT overlooks a row that is there twice.
matches_saved() {
  expect 'length == 0' sql "
    SELECT * INTO #found FROM ($(cells_of "$2")) s;
    SELECT Problem, Id, Name, CONVERT(varchar(66), SUBSTRING(Bytes, 1, 32), 1) AS FirstBytes FROM (
      SELECT 'missing' AS Problem, * FROM (SELECT * FROM $1_Saved EXCEPT SELECT * FROM #found) a
      UNION ALL SELECT 'unexpected', * FROM (SELECT * FROM #found EXCEPT SELECT * FROM $1_Saved) b
      UNION ALL SELECT 'repeated', Id, Name, NULL FROM #found GROUP BY Id, Name HAVING COUNT(*) > 1
    ) p WHERE Name <> '${3:-}' ORDER BY Name, Id, Problem"
}

has_live_rows() { expect ".[0].n == $2" sql "SELECT COUNT(*) AS n FROM $1"; }

# api PATH [JSON] prints {status, body}. The key goes through a pipe, since other users can read a command line.
api() {
  local options=(--silent --show-error --max-time 240 --header @- --write-out '\n%{http_code}')
  [[ $# == 1 ]] || options+=(--header 'Content-Type: application/json' --data-binary "$2")
  printf 'x-functions-key: %s\n' "$TIDEMARK_KEY" | curl "${options[@]}" --url "${TIDEMARK_URL%/}/api/$1" |
    jq -Rs 'split("\n") | {status: (.[-1] | tonumber), body: (.[:-1] | join("\n") | fromjson? // .)}'
}

# app_run PATH JSON starts a run, and prints the answer that ends it.
app_run() {
  local answer id deadline=$((SECONDS + 900))
  answer=$(api "$1" "$2") || return
  if id=$(jq -er 'select(.status == 202) | .body.id' <<<"$answer"); then
    while jq -e '.status | IN(0, 202, 429, 502, 503, 504)' <<<"$answer" >/dev/null && ((SECONDS < deadline)); do
      sleep 5
      answer=$(api "runs/$id") || true
    done
  fi
  jq 'del(.body.log?, .body.run?.log?)' <<<"$answer"
}

# Just what the manual tells a DBA to grant, so that a missing right shows here.
grant_to_app() {
  local grants grant
  grants=$(tm init --script --user "${TIDEMARK_APP_USER:-tidemark}" --schemas "$SCHEMA" --lake-location "$TIDEMARK_LAKE" |
    jq -er '.grants[] | gsub("\n"; " ")') || return
  while read -r grant; do succeeds sql "$grant" </dev/null || return; done <<<"$grants"
}

remove_table() { succeeds tm table remove "$1" && succeeds sql "DROP TABLE $1, $1_Saved"; }

require "Entra login through the Azure CLI" succeeds sql 'SELECT 1 AS n'

# With fewer rights, some tables could be hidden from the next look.
expect '.[0].n == 1' sql "SELECT HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'CONTROL') AS n" ||
  refuse "log in as the server's Entra admin, or as a db_owner"
control=$(tm init --script | jq -c '[.statements[] | capture("^CREATE TABLE (?<name>\\S+)").name | gsub("[\\[\\]\"]"; "")]')
foreign=$(sql 'SELECT SCHEMA_NAME(schema_id) AS s, name AS t FROM sys.tables WHERE is_ms_shipped = 0' |
  jq -r --arg schema "$SCHEMA" --argjson control "$control" '
    map(select(.s != $schema or (.t | test("^(Cli|App)[0-9]+(_Saved)?$") | not)) | "\(.s).\(.t)") - $control | .[:5] | join(", ")')
[[ -z $foreign ]] || refuse "this is no scratch database: it holds $foreign. Nothing was changed"

require "the control tables are installed" succeeds tm init
trap 'tm setting set ArchivingPurgeEnabled 0 >/dev/null || echo "the purge is still on" >&2' EXIT
require "the lake's location is set" succeeds tm setting set ArchiveLakeLocation "$TIDEMARK_LAKE"
require "the purge is on" succeeds tm setting set ArchivingPurgeEnabled 1

readonly PURGED='.state == "succeeded" and .tables[0].rowsDeleted == 4'

require "$BY_CLI holds every type" make_table "$BY_CLI"
require "the command line copies and purges" expect "$PURGED" tm archive --table "$BY_CLI"
check "one row is still live" has_live_rows "$BY_CLI" 1
check "the view equals the saved copy" matches_saved "$BY_CLI" "${BY_CLI}_IncArchive"
require "the rule takes the last row too" succeeds tm table set "$BY_CLI" --retention '1 month'
check "a trial copy is made of it" expect '.tables[0].rowsCopied == 1' tm archive --table "$BY_CLI" --copy-only
check "the view leaves the trial copy out" matches_saved "$BY_CLI" "${BY_CLI}_IncArchive"
check "the files read back" succeeds tm verify "$BY_CLI"
check "the command line restores" expect '.tables[0].rowsRestored == 4' tm restore "$BY_CLI" --yes
# The server gives an inserted row a new rowversion.
check "the table equals the saved copy" matches_saved "$BY_CLI" "$BY_CLI" Version

require "$BY_APP holds every type" make_table "$BY_APP"
require "the app's identity gets its grants" grant_to_app
# The table's name is new, so an app on any other database stops here.
require "the app reads this database" expect '.status == 200' api "tables/$BY_APP"
require "the queue functions copy and purge" expect ".status == 200 and (.body | $PURGED)" \
  app_run archive-runs "$(jq -cn --arg table "$BY_APP" '{$table}')"
check "one row is still live" has_live_rows "$BY_APP" 1
check "the app's view equals the saved copy" matches_saved "$BY_APP" "${BY_APP}_IncArchive"
check "the queue functions restore" expect '.status == 200' app_run "tables/$BY_APP/restores" '{}'
check "the table equals the saved copy" matches_saved "$BY_APP" "$BY_APP" Version

if ((failures > 0)); then
  echo "Failed checks: $failures. The tables are left in $SCHEMA; \`tidemark status\` lists the runs."
  exit 1
fi
require "$BY_CLI is removed" remove_table "$BY_CLI"
require "$BY_APP is removed" remove_table "$BY_APP"
echo "All checks passed."
