// Lets the app change one database's tier. SQL DB Contributor would also let it delete the database.

param sqlServerName string
param sqlDatabaseName string
param appPrincipalId string

resource database 'Microsoft.Sql/servers/databases@2021-11-01' existing = {
  name: '${sqlServerName}/${sqlDatabaseName}'
}

var roles = [
  {
    name: 'Tidemark tier changer'
    actions: ['Microsoft.Sql/servers/databases/read', 'Microsoft.Sql/servers/databases/write']
  }
  {
    name: 'Tidemark tier watcher'
    // The action that Azure checks is not published, so only a wildcard can name it.
    actions: ['Microsoft.Sql/locations/*/read']
  }
]

resource definitions 'Microsoft.Authorization/roleDefinitions@2022-04-01' = [
  for role in roles: {
    name: guid(resourceGroup().id, role.name)
    properties: {
      // A role's name must be unique in the tenant.
      roleName: '${role.name} ${uniqueString(resourceGroup().id)}'
      type: 'CustomRole'
      assignableScopes: [resourceGroup().id]
      permissions: [{ actions: role.actions }]
    }
  }
]

resource change 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: database
  name: guid(database.id, appPrincipalId, definitions[0].id)
  properties: {
    roleDefinitionId: definitions[0].id
    principalId: appPrincipalId
    principalType: 'ServicePrincipal'
  }
}

// A change's progress is reported under the resource group, not under the database.
resource watch 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(resourceGroup().id, appPrincipalId, definitions[1].id)
  properties: {
    roleDefinitionId: definitions[1].id
    principalId: appPrincipalId
    principalType: 'ServicePrincipal'
  }
}
