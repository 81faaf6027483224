#!/usr/bin/env pwsh
#Requires -Version 7.0

<#
.SYNOPSIS
Rolls a table back through the HTTP API. Without -Execute it only prints the plan.

.DESCRIPTION
TIDEMARK_URL is the app's address, and TIDEMARK_KEY its key if it has one.
Exit status: 0 done, 1 failed, 2 no address.

.EXAMPLE
$env:TIDEMARK_URL = 'https://app'; $env:TIDEMARK_KEY = '...'
examples/rollback.ps1 ODS.Customer 2026-03-01T13:30:00Z -Execute
#>
param(
    [Parameter(Mandatory)] [string] $Table,
    [Parameter(Mandatory)] [string] $Moment,
    [switch] $Execute
)

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'

if (-not $env:TIDEMARK_URL) {
    [Console]::Error.WriteLine("error: set TIDEMARK_URL to the app's address")
    exit 2
}

function Wait-AsAsked($Response) {
    $seconds = if ($Response) { "$($Response.Headers['Retry-After'])" }
    Start-Sleep -Seconds ($seconds -match '^\d+$' ? [int] $seconds : 2)
}

# Returns an answer of 200 or 202, or ends the script.
function Invoke-Tidemark([string] $Path, [hashtable] $Body, [hashtable] $Headers = @{}) {
    if ($env:TIDEMARK_KEY) { $Headers['x-functions-key'] = $env:TIDEMARK_KEY }
    $request = @{
        Uri                = $env:TIDEMARK_URL.TrimEnd('/') + $Path
        Headers            = $Headers
        TimeoutSec         = 240
        # A redirect would take the key along.
        MaximumRedirection = 0
        SkipHttpErrorCheck = $true
    }
    if ($Body) {
        $request += @{ Method = 'Post'; ContentType = 'application/json; charset=utf-8'; Body = ConvertTo-Json $Body }
    }
    foreach ($try in 1..5) {
        try {
            $response = Invoke-WebRequest @request
        } catch {
            $response, $failure = $null, $_.Exception.Message
        }
        if ($response.StatusCode -in 200, 202) { return $response }
        # These pass. A 500 does not: it is how a failed run is reported.
        if ($try -eq 5 -or ($response -and $response.StatusCode -notin 429, 502, 503, 504)) { break }
        Wait-AsAsked $response
    }
    if ($response) {
        $detail = try { ': ' + (Read-Text $response | ConvertFrom-Json).detail } catch { '' }
        $failure = "HTTP $($response.StatusCode) from $Path$detail".TrimEnd(': ')
    }
    [Console]::Error.WriteLine("error: $failure")
    exit 1
}

# Content is bytes or text, depending on the media type.
function Read-Text($Response) {
    [Text.Encoding]::UTF8.GetString($Response.RawContentStream.ToArray())
}

$rollbacks = "/api/tables/$([Uri]::EscapeDataString($Table))/rollbacks"
Read-Text (Invoke-Tidemark $rollbacks @{ to = $Moment; execute = $false }) | ConvertFrom-Json | ConvertTo-Json -Depth 10
if (-not $Execute) {
    [Console]::Error.WriteLine('Dry run: nothing was changed. Add -Execute to roll back.')
    exit 0
}

# With the key, a request that is repeated after a lost answer starts no second rollback.
$response = Invoke-Tidemark $rollbacks @{ to = $Moment; execute = $true } @{ 'Idempotency-Key' = "$(New-Guid)" }
while ($response.StatusCode -eq 202) {
    Wait-AsAsked $response
    # Only its path is used: behind a gateway the app names a host that the caller may not reach.
    $response = Invoke-Tidemark ([Uri] "$($response.Headers['Location'])").PathAndQuery
}
$run = Read-Text $response | ConvertFrom-Json
[ordered] @{ id = $run.id; state = $run.state; result = $run.tables[0].result } | ConvertTo-Json -Depth 10
