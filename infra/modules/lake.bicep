// The lake. After a purge it holds the only copy of the rows.

param name string
param location string
param redundancy string
param softDeleteDays int
param appPrincipalId string
param sqlServerPrincipalId string
param operatorIds string[]

resource account 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: name
  location: location
  kind: 'StorageV2'
  sku: { name: redundancy }
  properties: {
    isHnsEnabled: true
    allowSharedKeyAccess: false
    allowBlobPublicAccess: false
    defaultToOAuthAuthentication: true
    supportsHttpsTrafficOnly: true
    minimumTlsVersion: 'TLS1_2'
  }

  resource blobs 'blobServices' = {
    name: 'default'
    properties: {
      deleteRetentionPolicy: { enabled: true, days: softDeleteDays }
      containerDeleteRetentionPolicy: { enabled: true, days: softDeleteDays }
    }

    resource container 'containers' = {
      name: 'tidemark'
    }
  }
}

var blobDataContributor = 'ba92f5b4-2d11-453d-a403-e96b0029c9fe'
var blobDataReader = '2a2b9908-6ea1-4ae2-8e65-a410df84e7d1'

// Naming the type spares a look-up that fails for a new identity. An operator may be a user or a group.
var grants = concat(
  [
    { principal: appPrincipalId, type: 'ServicePrincipal', role: blobDataContributor }
    { principal: sqlServerPrincipalId, type: 'ServicePrincipal', role: blobDataReader }
  ],
  map(operatorIds, id => { principal: id, type: null, role: blobDataContributor })
)

resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for grant in grants: {
    scope: account::blobs::container
    name: guid(account::blobs::container.id, grant.principal, grant.role)
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', grant.role)
      principalId: grant.principal
      principalType: grant.type
    }
  }
]

// Soft delete does not cover the account itself.
resource lock 'Microsoft.Authorization/locks@2020-05-01' = {
  scope: account
  name: 'holds-purged-rows'
  properties: {
    level: 'CanNotDelete'
    notes: 'Rows that Tidemark has purged from the database exist only here.'
  }
}

output address string = 'adls://${account::blobs::container.name}@${split(account.properties.primaryEndpoints.dfs, '/')[2]}'
