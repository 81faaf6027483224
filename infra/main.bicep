// Tidemark beside an existing Azure SQL database. docs/deploy.md gives the steps around it.

@description('Begins the name of every resource. The identity, and so the database user, has just this name.')
@minLength(3)
@maxLength(24)
param name string = 'tidemark'

@description('A region that offers Flex Consumption; best the database\'s own.')
param location string = resourceGroup().location

@description('The logical server, without its domain. It needs a managed identity, with which the views read the lake.')
param sqlServerName string

param sqlDatabaseName string

param sqlResourceGroup string = resourceGroup().name

@description('The object id of the server\'s primary identity, if that is user-assigned. Empty: its system-assigned one.')
param sqlServerPrincipalId string = ''

@description('When the archive run starts: NCRONTAB, seconds first, in UTC.')
param schedule string = '0 0 2 * * *'

@description('When stalled work is looked for. Each sweep wakes a serverless database.')
param sweepSchedule string = '0 * * * * *'

@description('The service objective of scheduled runs, such as S3.')
param runningTier string = 'Current'

@description('The service objective that scheduled runs end at.')
param revertToTier string = 'Previous'

@description('Lets the app change the database\'s tier. Set it yourself if only API callers will ask for one.')
param allowTierChanges bool = toLower(runningTier) != 'current' || toLower(revertToTier) != 'previous'

@description('The resource id of a subnet delegated to Microsoft.App/environments. Empty: no VNet integration.')
param subnetId string = ''

@allowed([2048, 4096])
param instanceMemoryMB int = 4096

@allowed(['Standard_LRS', 'Standard_ZRS', 'Standard_GRS', 'Standard_GZRS'])
param lakeRedundancy string = 'Standard_GRS'

@description('How long a deleted file or container of the lake can be brought back.')
@minValue(1)
@maxValue(365)
param softDeleteDays int = 30

@description('Object ids of the users or groups who run the command line on this lake.')
param operatorIds string[] = []

@description('Who is mailed the alerts. Empty: they show only in Azure Monitor.')
param alertEmails string[] = []

@description('Alert after this many hours without a scheduled run. 0 turns it off: a log alert sees only two days.')
@minValue(0)
@maxValue(47)
param missedScheduleHours int = 26

@description('Alert when a run has not ended, and so not put the tier back, after this many hours.')
@minValue(1)
@maxValue(46)
param longRunHours int = 6

var suffix = uniqueString(resourceGroup().id, name)
// A storage account's name is at most 24 lower-case letters and digits.
var accountStem = '${take(toLower(replace(name, '-', '')), 7)}${suffix}'

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: name
  location: location
}

resource sqlServer 'Microsoft.Sql/servers@2021-11-01' existing = {
  scope: resourceGroup(sqlResourceGroup)
  name: sqlServerName

  resource database 'databases' existing = {
    name: sqlDatabaseName
  }
}

module hostStorage 'modules/host-storage.bicep' = {
  name: '${name}-host-storage'
  params: {
    name: '${accountStem}host'
    location: location
    appPrincipalId: identity.properties.principalId
  }
}

module lake 'modules/lake.bicep' = {
  name: '${name}-lake'
  params: {
    name: '${accountStem}lake'
    location: location
    redundancy: lakeRedundancy
    softDeleteDays: softDeleteDays
    appPrincipalId: identity.properties.principalId
    sqlServerPrincipalId: empty(sqlServerPrincipalId) ? sqlServer.identity.principalId : sqlServerPrincipalId
    operatorIds: operatorIds
  }
}

module monitoring 'modules/monitoring.bicep' = {
  name: '${name}-monitoring'
  params: {
    name: name
    location: location
    appPrincipalId: identity.properties.principalId
    alertEmails: alertEmails
    missedScheduleHours: missedScheduleHours
    longRunHours: longRunHours
  }
}

module tierRoles 'modules/tier-roles.bicep' = if (allowTierChanges) {
  scope: resourceGroup(sqlResourceGroup)
  name: '${name}-tier-roles-${suffix}'
  params: {
    sqlServerName: sqlServerName
    sqlDatabaseName: sqlDatabaseName
    appPrincipalId: identity.properties.principalId
  }
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

var clientId = identity.properties.clientId
var warehouse = 'Server=${sqlServer.properties.fullyQualifiedDomainName};Database=${sqlDatabaseName}'

var settings = {
  TIDEMARK_WAREHOUSE: warehouse
  TIDEMARK_LAKE: lake.outputs.address
  TIDEMARK_CREDENTIAL: 'managed-identity'
  TIDEMARK_CLIENT_ID: clientId
  TIDEMARK_SCHEDULE: schedule
  TIDEMARK_SWEEP_SCHEDULE: sweepSchedule
  TIDEMARK_RUNNING_TIER: runningTier
  TIDEMARK_REVERT_TO_TIER: revertToTier
  // Without it a request for a tier is refused at once, rather than failing its run.
  TIDEMARK_DATABASE_ID: allowTierChanges ? sqlServer::database.id : ''
  TidemarkQueue__queueServiceUri: hostStorage.outputs.endpoints.queue
  TidemarkQueue__credential: 'managedidentity'
  TidemarkQueue__clientId: clientId
  AzureWebJobsStorage__blobServiceUri: hostStorage.outputs.endpoints.blob
  AzureWebJobsStorage__queueServiceUri: hostStorage.outputs.endpoints.queue
  AzureWebJobsStorage__tableServiceUri: hostStorage.outputs.endpoints.table
  AzureWebJobsStorage__credential: 'managedidentity'
  AzureWebJobsStorage__clientId: clientId
  APPLICATIONINSIGHTS_CONNECTION_STRING: monitoring.outputs.connectionString
  APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'Authorization=AAD;ClientId=${clientId}'
}

resource app 'Microsoft.Web/sites@2023-12-01' = {
  name: '${name}-${suffix}'
  location: location
  kind: 'functionapp,linux'
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identity.id}': {} }
  }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    virtualNetworkSubnetId: empty(subnetId) ? null : subnetId
    siteConfig: { minTlsVersion: '1.2' }
    functionAppConfig: {
      runtime: { name: 'custom', version: '1.0' }
      // A ceiling only: Tidemark itself limits the tables in flight.
      scaleAndConcurrency: { instanceMemoryMB: instanceMemoryMB, maximumInstanceCount: 40 }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: hostStorage.outputs.packageContainer
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identity.id }
        }
      }
    }
  }

  resource appSettings 'config' = {
    name: 'appsettings'
    properties: settings
  }
}

@description('The value of the setting of this name, and of TIDEMARK_LAKE on the command line.')
output ArchiveLakeLocation string = lake.outputs.address

@description('The value of TIDEMARK_WAREHOUSE on the command line.')
output warehouse string = warehouse

@description('The database user for `tidemark init --script --user`.')
output identityName string = identity.name

output appName string = app.name

output appUrl string = 'https://${app.properties.defaultHostName}'
