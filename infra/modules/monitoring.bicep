// Application Insights, and alerts on the `event` field of Tidemark's JSON log lines.

param name string
param location string
param appPrincipalId string
param alertEmails string[]
param missedScheduleHours int
param longRunHours int

resource workspace 'Microsoft.OperationalInsights/workspaces@2023-09-01' = {
  name: '${name}-logs'
  location: location
  properties: {
    sku: { name: 'PerGB2018' }
    retentionInDays: 30
  }
}

resource insights 'Microsoft.Insights/components@2020-02-02' = {
  name: name
  location: location
  kind: 'web'
  properties: {
    Application_Type: 'web'
    WorkspaceResourceId: workspace.id
    // So the key in the connection string is no secret.
    DisableLocalAuth: true
  }
}

var metricsPublisher = '3913510d-42f4-4e42-8a64-420c390055eb'

resource publisher 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: insights
  name: guid(insights.id, appPrincipalId, metricsPublisher)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', metricsPublisher)
    principalId: appPrincipalId
    principalType: 'ServicePrincipal'
  }
}

resource recipients 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: name
  location: 'global'
  properties: {
    enabled: true
    groupShortName: take(name, 12)
    emailReceivers: [
      for (address, at) in alertEmails: {
        name: 'email-${at}'
        emailAddress: address
        useCommonAlertSchema: true
      }
    ]
  }
}

var events = '''
let events = traces
  | where message startswith "{"
  | extend line = parse_json(message)
  | project timestamp, event = tostring(line.event), run = tostring(line.run), detail = tostring(line.message);
'''

var missedSchedule = '''
events
| where event == "schedule-started" and timestamp > ago({0}h)
| summarize starts = count()
| where starts == 0
'''

// A run puts the tier back before it ends. A retry keeps its id, so work after an end counts afresh.
var runWithoutEnd = '''
events
| where event in ("schedule-started", "tier-raising", "step-started")
| join kind=leftouter (
    events | where event in ("run-ended", "run-failed") | summarize ended = max(timestamp) by run
  ) on run
| where isnull(ended) or (event != "schedule-started" and timestamp > ended)
| summarize began = min(timestamp) by run
| where began < ago({0}h)
'''

// Each query gives rows only when something is wrong.
var alerts = [
  {
    name: 'run-failed'
    about: 'A run failed. `tidemark status RUN` says why, and `tidemark retry RUN` takes it up again.'
    severity: 1
    query: 'events | where event == "run-failed"'
    isLasting: false
    enabled: true
  }
  {
    name: 'tier-left-raised'
    about: 'The database\'s tier could not be put back, and is billed until you lower it.'
    severity: 1
    query: 'events | where event == "tier-left-raised"'
    isLasting: false
    enabled: true
  }
  {
    name: 'missed-schedule'
    about: 'No scheduled run has started in ${missedScheduleHours} hours.'
    severity: 2
    query: format(missedSchedule, missedScheduleHours)
    isLasting: true
    enabled: missedScheduleHours > 0
  }
  {
    name: 'run-without-end'
    about: 'A run has not ended after ${longRunHours} hours. If it raised the tier, the tier is still raised.'
    severity: 2
    query: format(runWithoutEnd, longRunHours)
    isLasting: true
    enabled: true
  }
]

resource rules 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for alert in alerts: {
    name: '${name}-${alert.name}'
    location: location
    properties: {
      description: alert.about
      severity: alert.severity
      enabled: alert.enabled
      scopes: [insights.id]
      evaluationFrequency: 'PT15M'
      // Windows overlap, since a line may arrive minutes late.
      windowSize: alert.isLasting ? 'P2D' : 'PT30M'
      // A failure is not mended just because its line has left the window.
      autoMitigate: alert.isLasting
      criteria: {
        allOf: [
          {
            query: '${events}${alert.query}'
            timeAggregation: 'Count'
            operator: 'GreaterThan'
            threshold: 0
            failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
          }
        ]
      }
      actions: { actionGroups: [recipients.id] }
    }
  }
]

output connectionString string = insights.properties.ConnectionString
