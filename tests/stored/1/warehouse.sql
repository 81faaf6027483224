CREATE TABLE "Config.TidemarkInstallation" (
  "Singleton" INTEGER NOT NULL PRIMARY KEY,
  "SchemaVersion" INTEGER NOT NULL,
  "LakeId" TEXT NULL
);
INSERT INTO "Config.TidemarkInstallation" VALUES (1, 1, '720861d6-7b80-4611-b4ab-1cdc59abff92');
CREATE TABLE "Config.Settings" (
  "Setting" TEXT NOT NULL PRIMARY KEY,
  "Value" TEXT NULL
);
INSERT INTO "Config.Settings" VALUES ('ArchiveLakeLocation', '');
INSERT INTO "Config.Settings" VALUES ('TimeZone', '');
INSERT INTO "Config.Settings" VALUES ('SchemaHIS', 'ODS');
INSERT INTO "Config.Settings" VALUES ('SchemaStage', 'STAGE');
INSERT INTO "Config.Settings" VALUES ('ArchiveFileRows', '250000');
INSERT INTO "Config.Settings" VALUES ('ArchiveFileMegabytes', '128');
INSERT INTO "Config.Settings" VALUES ('ArchiveTablesInFlight', '3');
INSERT INTO "Config.Settings" VALUES ('StepSeconds', '240');
INSERT INTO "Config.Settings" VALUES ('LogRetentionDays', '90');
INSERT INTO "Config.Settings" VALUES ('ArchivingPurgeEnabled', '1');
CREATE TABLE "LoadManagement.UsedTables" (
  "TableId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "Active" INTEGER NOT NULL,
  "Source" TEXT NOT NULL,
  "SourceSchema" TEXT NOT NULL,
  "SourceTable" TEXT NOT NULL,
  "TargetSchema" TEXT NOT NULL,
  "Target" TEXT NOT NULL,
  "StageSchema" TEXT NULL,
  "LakeFolder" TEXT NOT NULL,
  "LoadType" TEXT NOT NULL,
  "KeyColumns" TEXT NOT NULL,
  "DeltaColumn" TEXT NULL,
  "LatestRecord" TEXT NULL,
  "LoadFilter" TEXT NULL,
  "keepStage" INTEGER NOT NULL,
  "Surrogate" INTEGER NOT NULL,
  "LastSurrogateKey" INTEGER NOT NULL,
  "RowIdColumn" TEXT NOT NULL,
  "ValidFromColumn" TEXT NULL,
  "ValidToColumn" TEXT NULL,
  "CurrentFlagColumn" TEXT NULL,
  "OpenValue" TEXT NULL,
  "TimeBasis" TEXT NULL,
  "AfterRollback" TEXT NULL,
  "RenamedColumns" TEXT NOT NULL,
  "HashNames" TEXT NOT NULL,
  "ArchivingMode" TEXT NULL,
  "ArchivingColumn" TEXT NULL,
  "ArchivingRetention" INTEGER NULL,
  "ArchivingRetentionUnit" TEXT NULL,
  "ArchivingClause" TEXT NULL,
  "ArchivingScript" TEXT NULL,
  CONSTRAINT CK_UsedTables_LoadType CHECK (UPPER("LoadType") IN ('FULL', 'DELTA', 'DELTAIMAGE', 'IMAGE', 'RELOAD', 'OVERWRITE', 'ADDITIONAL')),
  CONSTRAINT CK_UsedTables_TimeBasis CHECK (UPPER("TimeBasis") IN ('LOAD', 'SOURCE')),
  CONSTRAINT CK_UsedTables_ArchivingMode CHECK (UPPER("ArchivingMode") IN ('CLOSED', 'BUSINESS')),
  CONSTRAINT CK_UsedTables_ArchivingRetentionUnit CHECK (UPPER("ArchivingRetentionUnit") IN ('YEAR', 'MONTH', 'DAY')),
  CONSTRAINT CK_UsedTables_RetentionNotNegative CHECK (ArchivingRetention >= 0),
  CONSTRAINT CK_UsedTables_RuleHasRetention CHECK (ArchivingMode IS NULL OR ArchivingClause IS NOT NULL OR (ArchivingRetention IS NOT NULL AND ArchivingRetentionUnit IS NOT NULL)),
  CONSTRAINT CK_UsedTables_BusinessHasColumn CHECK (UPPER(ArchivingMode) <> 'BUSINESS' OR ArchivingColumn IS NOT NULL OR ArchivingClause IS NOT NULL)
);
INSERT INTO "LoadManagement.UsedTables" VALUES (1, 1, 'default', 'ODS', 'Orders', 'ODS', 'Orders', 'STAGE', 'default/ODS/Orders', 'DELTA', '["Id"]', 'Modified', '1', NULL, 0, 1, 3, 'Orders_RowID', 'ETL_Date', 'ETL_EndDate', 'IsCurrent', '2999-01-01 00:00:00', 'load', NULL, '{}', '{}', 'BUSINESS', 'Day', 10, 'YEAR', NULL, 'FROM "ODS.Orders" WHERE strftime(''%Y-%m-%d %H:%M:%f'', "Day") < ''2017-01-05''');
CREATE TABLE "LoadManagement.TableLease" (
  "TableNumber" INTEGER NOT NULL PRIMARY KEY,
  "Fence" INTEGER NOT NULL,
  "Holder" TEXT NULL,
  "Purpose" TEXT NULL,
  "Actor" TEXT NULL,
  "ExpiresAt" DATETIME NULL,
  CONSTRAINT CK_TableLease_Purpose CHECK (UPPER("Purpose") IN ('ARCHIVE', 'LOAD', 'ROLLBACK', 'UNDO', 'RESTORE', 'VERIFY'))
);
INSERT INTO "LoadManagement.TableLease" VALUES (1, 10, NULL, 'rollback', 'tester (command line)', NULL);
CREATE TABLE "LoadManagement.ArchiveFile" (
  "FileId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "TableId" INTEGER NOT NULL,
  "State" TEXT NOT NULL,
  "Path" TEXT NOT NULL,
  "FileName" TEXT NOT NULL,
  "Layout" TEXT NOT NULL,
  "CopyId" TEXT NOT NULL,
  "RuleKey" TEXT NOT NULL,
  "FileRows" INTEGER NOT NULL,
  "FileBytes" INTEGER NOT NULL,
  "Digest" TEXT NOT NULL,
  "FirstRowId" TEXT NOT NULL,
  "LastRowId" TEXT NOT NULL,
  "LatestValidFrom" DATETIME NULL,
  "LatestClosed" DATETIME NULL,
  "OpenRows" INTEGER NOT NULL,
  "Doubt" TEXT NULL,
  "CreatedAt" DATETIME NOT NULL,
  "PurgedAt" DATETIME NULL,
  CONSTRAINT CK_ArchiveFile_State CHECK (UPPER("State") IN ('WRITING', 'COPIED', 'PURGED', 'RETIRED'))
);
INSERT INTO "LoadManagement.ArchiveFile" VALUES (1, 1, 'purged', 'archive/default/ODS/Orders/2027/01/Orders-20270105T174018Z-3_0001-a91eff0c4c552baa.parquet', 'Orders-20270105T174018Z-3_0001-a91eff0c4c552baa.parquet', 'a91eff0c4c552baa', '72723d27-d049-4e83-8499-e97d8ed57cfe', '27bb67a9e6e379a5', 1, 2159, 'e85461d516cbfdbbaeb438a92517d766396e94432ffcbc0a68289ebd84ec26f2', '1', '1', '2027-01-05 17:40:18.000', NULL, 1, NULL, '2027-01-05 17:40:18.768', '2027-01-05 17:40:19.069');
CREATE INDEX "LoadManagement.ArchiveFile.IX_TableId_State" ON "LoadManagement.ArchiveFile" (TableId, State);
CREATE TABLE "LoadManagement.ArchiveLayout" (
  "LayoutId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "TableId" INTEGER NOT NULL,
  "Layout" TEXT NOT NULL,
  "Definition" TEXT NOT NULL
);
INSERT INTO "LoadManagement.ArchiveLayout" VALUES (1, 1, 'a91eff0c4c552baa', '{"incarnation":null,"columns":[{"name":"Orders_RowID","type":"bigint"},{"name":"Id","type":"bigint"},{"name":"Amount","type":"bigint"},{"name":"Day","type":"datetext"},{"name":"Modified","type":"bigint"},{"name":"ETL_Date","type":"datetext"},{"name":"ETL_EndDate","type":"datetext"},{"name":"KeyHash","type":"varbinary(max)"},{"name":"RowHash","type":"varbinary(max)"},{"name":"Delta","type":"nvarchar(max)"},{"name":"IsCurrent","type":"bigint"}]}');
CREATE INDEX "LoadManagement.ArchiveLayout.IX_TableId" ON "LoadManagement.ArchiveLayout" (TableId);
CREATE TABLE "LoadManagement.ArchiveLog" (
  "LogId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "TableId" INTEGER NOT NULL,
  "TargetSchema" TEXT NOT NULL,
  "Target" TEXT NOT NULL,
  "ArchivingMode" TEXT NOT NULL,
  "RuleKey" TEXT NOT NULL,
  "Cutoff" DATETIME NULL,
  "Condition" TEXT NOT NULL,
  "ConditionKey" TEXT NOT NULL,
  "RunId" TEXT NOT NULL,
  "PurgedAt" DATETIME NOT NULL,
  CONSTRAINT CK_ArchiveLog_ArchivingMode CHECK (UPPER("ArchivingMode") IN ('CLOSED', 'BUSINESS'))
);
INSERT INTO "LoadManagement.ArchiveLog" VALUES (1, 1, 'ODS', 'Orders', 'BUSINESS', '27bb67a9e6e379a5', '2017-01-05 00:00:00.000', 'strftime(''%Y-%m-%d %H:%M:%f'', "Day") < ''2017-01-05''', '880b161ad4cc9cbe', '1f93c055-104e-5756-b26f-69b46edfbac5', '2027-01-05 17:40:19.080');
CREATE INDEX "LoadManagement.ArchiveLog.IX_TableId" ON "LoadManagement.ArchiveLog" (TableId);
CREATE TABLE "LoadManagement.ManagedView" (
  "ViewName" TEXT NOT NULL PRIMARY KEY,
  "Digest" TEXT NOT NULL
);
INSERT INTO "LoadManagement.ManagedView" VALUES ('STAGE.Orders_Admitted', 'fa7a07d75b5da34e2d817f0ae6970389375d8e8633254c8d353660e164a198e5');
INSERT INTO "LoadManagement.ManagedView" VALUES ('ODS.Orders_IncArchive', 'b9d336bac24b40626fb415ad96e570fa89e4dfc46eb1ce759547295fe1df17f1');
CREATE TABLE "LoadManagement.SurrogateKeys" (
  "RowId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "TableId" INTEGER NOT NULL,
  "TableName" TEXT NOT NULL,
  "intKey" INTEGER NOT NULL,
  "hashKey" BLOB NOT NULL,
  "jsonKey" TEXT NULL,
  "IssuedAt" DATETIME NOT NULL
);
INSERT INTO "LoadManagement.SurrogateKeys" VALUES (1, 1, 'ODS.Orders', 1, X'ADCE73BC5A5BA34C194D935E92136653B74683208775E811DA8A4ABAE7757EEF4FA4AE8C9D4B841BC206F2F4B6E833C6C7A1909A927FE496B373E0B2F978F623', '{"Id":1}', '2027-01-05 17:40:18.000');
INSERT INTO "LoadManagement.SurrogateKeys" VALUES (2, 1, 'ODS.Orders', 2, X'CD92C97D584BB5A409E78CFF71E5AF4F0B712F842895148E84D7E7B8B150CBC111C6B45177AF78877AB947DFDF98DE17DAB2D8A405DF4BFE12D32CA3B88D85E7', '{"Id":2}', '2027-01-05 17:40:18.000');
CREATE INDEX "LoadManagement.SurrogateKeys.IX_TableId_hashKey" ON "LoadManagement.SurrogateKeys" (TableId, hashKey);
CREATE INDEX "LoadManagement.SurrogateKeys.IX_TableId_IssuedAt" ON "LoadManagement.SurrogateKeys" (TableId, IssuedAt);
CREATE TABLE "LoadManagement.LoadLog" (
  "RowId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "TableId" INTEGER NOT NULL,
  "Source" TEXT NOT NULL,
  "TargetTable" TEXT NOT NULL,
  "LoadType" TEXT NOT NULL,
  "WorkFlow" TEXT NOT NULL,
  "StartedBy" TEXT NOT NULL,
  "ETLDate" DATETIME NOT NULL,
  "StartedAt" DATETIME NOT NULL,
  "FinishedAt" DATETIME NULL,
  "LoadStatus" TEXT NOT NULL,
  "CopiedRows" INTEGER NOT NULL,
  "BlockedRows" INTEGER NOT NULL,
  "NewRows" INTEGER NOT NULL,
  "DeltaRows" INTEGER NOT NULL,
  "DeletedRows" INTEGER NOT NULL,
  "LatestRecordBefore" TEXT NULL,
  "LatestRecord" TEXT NULL,
  "Error" TEXT NULL,
  "DeletedByProcessID" TEXT NULL,
  CONSTRAINT CK_LoadLog_LoadStatus CHECK (UPPER("LoadStatus") IN ('RUNNING', 'SUCCEEDED', 'FAILED'))
);
INSERT INTO "LoadManagement.LoadLog" VALUES (1, 1, 'default', 'ODS.Orders', 'DELTA', '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 'tester (command line)', '2027-01-05 17:40:18.000', '2027-01-05 17:40:18.222', '2027-01-05 17:40:18.380', 'SUCCEEDED', 2, 0, 2, 0, 0, NULL, '1', NULL, NULL);
INSERT INTO "LoadManagement.LoadLog" VALUES (2, 1, 'default', 'ODS.Orders', 'DELTA', '88faa4df-e16c-5c25-955b-38bf269dd5ac', 'tester (command line)', '2027-01-05 17:40:19.000', '2027-01-05 17:40:19.545', '2027-01-05 17:40:19.577', 'SUCCEEDED', 2, 0, 1, 1, 0, '1', '2', NULL, '01ca1358-a474-5e72-b846-5d793f580fb3');
CREATE INDEX "LoadManagement.LoadLog.IX_TableId_ETLDate" ON "LoadManagement.LoadLog" (TableId, ETLDate);
CREATE INDEX "LoadManagement.LoadLog.IX_WorkFlow" ON "LoadManagement.LoadLog" (WorkFlow);
CREATE TABLE "LoadManagement.DeletedLoads" (
  "RowId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "ProcessID" TEXT NOT NULL,
  "TableId" INTEGER NULL,
  "TableName" TEXT NOT NULL,
  "DateFrom" DATETIME NULL,
  "DateTo" DATETIME NOT NULL,
  "AppUSer" TEXT NOT NULL,
  "Reason" TEXT NULL,
  "DeletedRecords" INTEGER NOT NULL,
  "ReopenedRecords" INTEGER NOT NULL,
  "DurationMS" INTEGER NOT NULL,
  "Status" TEXT NOT NULL,
  "Error" TEXT NULL,
  "LatestRecordBefore" TEXT NULL,
  "LatestRecord" TEXT NULL,
  "UndoFiles" TEXT NULL,
  CONSTRAINT CK_DeletedLoads_Status CHECK (UPPER("Status") IN ('SUCCEEDED', 'FAILED', 'DELETION SCRIPT PRINTED', 'UNDONE'))
);
INSERT INTO "LoadManagement.DeletedLoads" VALUES (1, '01ca1358-a474-5e72-b846-5d793f580fb3', 1, 'ODS.Orders', '2027-01-05 17:40:18.999', '2027-01-05 17:40:19.709', 'tester (command line)', NULL, 2, 1, 73, 'Succeeded', NULL, '2', '1', '{"files":[{"part":"removed","path":"rollback/default/ODS/Orders/01ca1358-a474-5e72-b846-5d793f580fb3/removed-9_0001.parquet","seal":{"rows":2,"bytes":2512,"digest":"c0636f04e0603bdf5e7b309085023a8ddcf16147c9792f0c20d44613e6b0e45c"}},{"part":"reopened","path":"rollback/default/ODS/Orders/01ca1358-a474-5e72-b846-5d793f580fb3/reopened-9_0002.parquet","seal":{"rows":1,"bytes":855,"digest":"5b2582614aa27529eab4a58bd4c4f81287716b75c82e970d8acba4e27633f957"}},{"part":"keys","path":"rollback/default/ODS/Orders/01ca1358-a474-5e72-b846-5d793f580fb3/keys-9_0003.parquet","seal":{"rows":1,"bytes":1520,"digest":"dc2a54bf19deaf217e86d0e406eecc457fbc8eba4a4a307b32980b5c5a742b0e"}}],"rowsAfter":[1,1],"latestLoad":2}');
CREATE INDEX "LoadManagement.DeletedLoads.IX_TableId" ON "LoadManagement.DeletedLoads" (TableId);
CREATE INDEX "LoadManagement.DeletedLoads.IX_ProcessID" ON "LoadManagement.DeletedLoads" (ProcessID);
CREATE TABLE "LoadManagement.Run" (
  "RunId" TEXT NOT NULL PRIMARY KEY,
  "Kind" TEXT NOT NULL,
  "State" TEXT NOT NULL,
  "Options" TEXT NOT NULL,
  "StartedBy" TEXT NOT NULL,
  "RequestDigest" TEXT NULL,
  "Resumable" INTEGER NOT NULL,
  "StartedAt" DATETIME NOT NULL,
  "FinishedAt" DATETIME NULL,
  "AliveUntil" DATETIME NOT NULL,
  "Turn" INTEGER NOT NULL,
  "CancelRequested" INTEGER NOT NULL,
  "TierState" TEXT NOT NULL,
  "PreviousTier" TEXT NULL,
  "TierOperation" TEXT NULL,
  "Error" TEXT NULL,
  CONSTRAINT CK_Run_Kind CHECK (UPPER("Kind") IN ('ARCHIVE', 'LOAD', 'ROLLBACK', 'UNDO', 'RESTORE', 'VERIFY')),
  CONSTRAINT CK_Run_State CHECK (UPPER("State") IN ('RUNNING', 'SUCCEEDED', 'FAILED', 'CANCELLED')),
  CONSTRAINT CK_Run_TierState CHECK (UPPER("TierState") IN ('UNTOUCHED', 'RAISING', 'RAISED', 'REVERTING', 'REVERTED', 'LEFT ALONE', 'STUCK'))
);
INSERT INTO "LoadManagement.Run" VALUES ('3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 'load', 'succeeded', '{"copyOnly":false,"runningTier":null,"revertToTier":null,"allowEmpty":false,"moment":null,"latestLoad":null,"rollback":null,"reason":null,"force":false}', 'tester (command line)', 'af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262', 0, '2027-01-05 17:40:18.222', '2027-01-05 17:40:18.480', '2027-01-05 17:40:38.452', 0, 0, 'untouched', NULL, NULL, NULL);
INSERT INTO "LoadManagement.Run" VALUES ('1f93c055-104e-5756-b26f-69b46edfbac5', 'archive', 'succeeded', '{"copyOnly":false,"runningTier":null,"revertToTier":null,"allowEmpty":false,"moment":null,"latestLoad":null,"rollback":null,"reason":null,"force":false}', 'tester (command line)', 'af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262', 0, '2027-01-05 17:40:18.620', '2027-01-05 17:40:19.424', '2027-01-05 17:40:39.338', 0, 0, 'untouched', NULL, NULL, NULL);
INSERT INTO "LoadManagement.Run" VALUES ('88faa4df-e16c-5c25-955b-38bf269dd5ac', 'load', 'succeeded', '{"copyOnly":false,"runningTier":null,"revertToTier":null,"allowEmpty":false,"moment":null,"latestLoad":null,"rollback":null,"reason":null,"force":false}', 'tester (command line)', 'af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262', 0, '2027-01-05 17:40:19.545', '2027-01-05 17:40:19.600', '2027-01-05 17:40:39.594', 0, 0, 'untouched', NULL, NULL, NULL);
INSERT INTO "LoadManagement.Run" VALUES ('01ca1358-a474-5e72-b846-5d793f580fb3', 'rollback', 'succeeded', '{"copyOnly":false,"runningTier":null,"revertToTier":null,"allowEmpty":false,"moment":"2027-01-05T17:40:18.999Z","latestLoad":2,"rollback":null,"reason":null,"force":false}', 'tester (command line)', 'af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262', 0, '2027-01-05 17:40:19.636', '2027-01-05 17:40:19.788', '2027-01-05 17:40:39.760', 0, 0, 'untouched', NULL, NULL, NULL);
CREATE INDEX "LoadManagement.Run.IX_State" ON "LoadManagement.Run" (State);
CREATE INDEX "LoadManagement.Run.IX_StartedAt" ON "LoadManagement.Run" (StartedAt);
CREATE TABLE "LoadManagement.RunTable" (
  "TaskId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "RunId" TEXT NOT NULL,
  "TableId" INTEGER NOT NULL,
  "Target" TEXT NOT NULL,
  "Step" TEXT NOT NULL,
  "State" TEXT NOT NULL,
  "Turn" INTEGER NOT NULL,
  "Tries" INTEGER NOT NULL,
  "AliveUntil" DATETIME NOT NULL,
  "StartedAt" DATETIME NULL,
  "FinishedAt" DATETIME NULL,
  "RowsCopied" INTEGER NULL,
  "RowsPresent" INTEGER NULL,
  "RowsDeleted" INTEGER NOT NULL,
  "RowsRestored" INTEGER NOT NULL,
  "PurgeOutcome" TEXT NULL,
  "ViewOutcome" TEXT NULL,
  "Progress" TEXT NOT NULL,
  "Result" TEXT NULL,
  "Error" TEXT NULL,
  CONSTRAINT CK_RunTable_Step CHECK (UPPER("Step") IN ('COPY', 'PURGE', 'VIEW', 'LOAD', 'ROLLBACK', 'UNDO', 'RESTORE', 'VERIFY')),
  CONSTRAINT CK_RunTable_State CHECK (UPPER("State") IN ('WAITING', 'QUEUED', 'RUNNING', 'SUCCEEDED', 'FAILED', 'CANCELLED'))
);
INSERT INTO "LoadManagement.RunTable" VALUES (1, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 1, 'ODS.Orders', 'load', 'succeeded', 1, 1, '2027-01-05 17:40:38.392', '2027-01-05 17:40:18.226', '2027-01-05 17:40:18.417', NULL, NULL, 0, 0, NULL, NULL, '{"copy":null,"condition":null,"layout":null,"isCopied":false,"rowsToCopy":0,"verifiedThrough":0,"problems":[]}', '{"id":1,"source":"default","table":"ODS.Orders","loadType":"DELTA","run":"3cfb9fbc-4d22-563a-ac8d-66a73dc40234","startedBy":"tester (command line)","etlDate":"2027-01-05T17:40:18Z","startedAt":"2027-01-05T17:40:18.222Z","finishedAt":"2027-01-05T17:40:18.380Z","status":"SUCCEEDED","stagedRows":2,"blockedRows":0,"newRows":2,"changedRows":0,"deletedRows":0,"watermarkBefore":null,"watermarkAfter":"1","error":null,"rolledBackBy":null}', NULL);
INSERT INTO "LoadManagement.RunTable" VALUES (2, '1f93c055-104e-5756-b26f-69b46edfbac5', 1, 'ODS.Orders', 'view', 'succeeded', 3, 1, '2027-01-05 17:40:39.272', '2027-01-05 17:40:18.672', '2027-01-05 17:40:19.295', 1, 1, 1, 0, 'purged', 'up to date', '{"copy":"72723d27-d049-4e83-8499-e97d8ed57cfe","condition":"strftime(''%Y-%m-%d %H:%M:%f'', \"Day\") < ''2017-01-05''","layout":"a91eff0c4c552baa","isCopied":true,"rowsToCopy":1,"verifiedThrough":0,"problems":[]}', NULL, NULL);
INSERT INTO "LoadManagement.RunTable" VALUES (3, '88faa4df-e16c-5c25-955b-38bf269dd5ac', 1, 'ODS.Orders', 'load', 'succeeded', 1, 1, '2027-01-05 17:40:39.578', '2027-01-05 17:40:19.553', '2027-01-05 17:40:19.587', NULL, NULL, 0, 0, NULL, NULL, '{"copy":null,"condition":null,"layout":null,"isCopied":false,"rowsToCopy":0,"verifiedThrough":0,"problems":[]}', '{"id":2,"source":"default","table":"ODS.Orders","loadType":"DELTA","run":"88faa4df-e16c-5c25-955b-38bf269dd5ac","startedBy":"tester (command line)","etlDate":"2027-01-05T17:40:19Z","startedAt":"2027-01-05T17:40:19.545Z","finishedAt":"2027-01-05T17:40:19.577Z","status":"SUCCEEDED","stagedRows":2,"blockedRows":0,"newRows":1,"changedRows":1,"deletedRows":0,"watermarkBefore":"1","watermarkAfter":"2","error":null,"rolledBackBy":null}', NULL);
INSERT INTO "LoadManagement.RunTable" VALUES (4, '01ca1358-a474-5e72-b846-5d793f580fb3', 1, 'ODS.Orders', 'rollback', 'succeeded', 1, 1, '2027-01-05 17:40:39.710', '2027-01-05 17:40:19.643', '2027-01-05 17:40:19.725', NULL, NULL, 2, 0, NULL, NULL, '{"copy":null,"condition":null,"layout":null,"isCopied":false,"rowsToCopy":0,"verifiedThrough":0,"problems":[]}', '{"moment":"2027-01-05T17:40:18.999Z","loadsRemoved":[2],"rowsRemoved":2,"rowsReopened":1,"rowsRestored":0,"surrogateKeysRemoved":1,"stagedRowsDiscarded":0,"watermarkBefore":"2","watermarkAfter":"1"}', NULL);
CREATE INDEX "LoadManagement.RunTable.IX_RunId_State" ON "LoadManagement.RunTable" (RunId, State);
CREATE INDEX "LoadManagement.RunTable.IX_TableId_State" ON "LoadManagement.RunTable" (TableId, State);
CREATE TABLE "Monitoring.LS_Trans" (
  "RowId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "WorkflowID" TEXT NOT NULL,
  "PipelineID" INTEGER NULL,
  "Target" TEXT NULL,
  "Process" TEXT NOT NULL,
  "Step" TEXT NOT NULL,
  "Status" TEXT NOT NULL,
  "Rows" INTEGER NULL,
  "DateTime" DATETIME NOT NULL,
  "log" TEXT NULL,
  CONSTRAINT CK_LS_Trans_Process CHECK (UPPER("Process") IN ('WORKFLOW', 'LOAD', 'ARCHIVING', 'MAINTENANCE')),
  CONSTRAINT CK_LS_Trans_Status CHECK (UPPER("Status") IN ('SUCCEEDED', 'SKIPPED', 'FAILED'))
);
INSERT INTO "Monitoring.LS_Trans" VALUES (1, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', NULL, NULL, 'Workflow', 'Start workflow', 'Succeeded', 1, '2027-01-05 17:40:18.223', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (2, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 1, 'ODS.Orders', 'load', 'Start load', 'Succeeded', 2, '2027-01-05 17:40:18.384', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (3, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 1, 'ODS.Orders', 'load', 'Blocked archived-space rows in page', 'Succeeded', 0, '2027-01-05 17:40:18.384', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (4, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 1, 'ODS.Orders', 'load', 'New rows', 'Succeeded', 2, '2027-01-05 17:40:18.384', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (5, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 1, 'ODS.Orders', 'load', 'Delta rows', 'Succeeded', 0, '2027-01-05 17:40:18.384', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (6, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 1, 'ODS.Orders', 'load', 'Closed rows', 'Succeeded', 0, '2027-01-05 17:40:18.384', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (7, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 1, 'ODS.Orders', 'load', 'Inserted into Target', 'Succeeded', 2, '2027-01-05 17:40:18.384', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (8, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', 1, 'ODS.Orders', 'load', 'End load', 'Succeeded', 2, '2027-01-05 17:40:18.384', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (9, '3cfb9fbc-4d22-563a-ac8d-66a73dc40234', NULL, NULL, 'Workflow', 'End Workflow', 'Succeeded', NULL, '2027-01-05 17:40:18.484', 'succeeded');
INSERT INTO "Monitoring.LS_Trans" VALUES (10, '1f93c055-104e-5756-b26f-69b46edfbac5', NULL, NULL, 'Workflow', 'Start workflow', 'Succeeded', 1, '2027-01-05 17:40:18.648', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (11, '1f93c055-104e-5756-b26f-69b46edfbac5', 2, 'ODS.Orders', 'Archiving', 'Start archiving', 'Succeeded', 1, '2027-01-05 17:40:18.748', 'strftime(''%Y-%m-%d %H:%M:%f'', "Day") < ''2017-01-05''');
INSERT INTO "Monitoring.LS_Trans" VALUES (12, '1f93c055-104e-5756-b26f-69b46edfbac5', 2, 'ODS.Orders', 'Archiving', 'Rows copied', 'Succeeded', 1, '2027-01-05 17:40:18.820', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (13, '1f93c055-104e-5756-b26f-69b46edfbac5', 2, 'ODS.Orders', 'Archiving', 'Rows present at recount', 'Succeeded', 1, '2027-01-05 17:40:18.952', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (14, '1f93c055-104e-5756-b26f-69b46edfbac5', 2, 'ODS.Orders', 'Archiving', 'Rows deleted', 'Succeeded', 1, '2027-01-05 17:40:19.104', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (15, '1f93c055-104e-5756-b26f-69b46edfbac5', 2, 'ODS.Orders', 'Archiving', 'Union view', 'Succeeded', NULL, '2027-01-05 17:40:19.268', 'up to date');
INSERT INTO "Monitoring.LS_Trans" VALUES (16, '1f93c055-104e-5756-b26f-69b46edfbac5', NULL, NULL, 'Workflow', 'End Workflow', 'Succeeded', NULL, '2027-01-05 17:40:19.425', 'succeeded');
INSERT INTO "Monitoring.LS_Trans" VALUES (17, '88faa4df-e16c-5c25-955b-38bf269dd5ac', NULL, NULL, 'Workflow', 'Start workflow', 'Succeeded', 1, '2027-01-05 17:40:19.549', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (18, '88faa4df-e16c-5c25-955b-38bf269dd5ac', 3, 'ODS.Orders', 'load', 'Start load', 'Succeeded', 2, '2027-01-05 17:40:19.578', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (19, '88faa4df-e16c-5c25-955b-38bf269dd5ac', 3, 'ODS.Orders', 'load', 'Blocked archived-space rows in page', 'Succeeded', 0, '2027-01-05 17:40:19.578', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (20, '88faa4df-e16c-5c25-955b-38bf269dd5ac', 3, 'ODS.Orders', 'load', 'New rows', 'Succeeded', 1, '2027-01-05 17:40:19.578', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (21, '88faa4df-e16c-5c25-955b-38bf269dd5ac', 3, 'ODS.Orders', 'load', 'Delta rows', 'Succeeded', 1, '2027-01-05 17:40:19.578', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (22, '88faa4df-e16c-5c25-955b-38bf269dd5ac', 3, 'ODS.Orders', 'load', 'Closed rows', 'Succeeded', 0, '2027-01-05 17:40:19.578', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (23, '88faa4df-e16c-5c25-955b-38bf269dd5ac', 3, 'ODS.Orders', 'load', 'Inserted into Target', 'Succeeded', 2, '2027-01-05 17:40:19.578', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (24, '88faa4df-e16c-5c25-955b-38bf269dd5ac', 3, 'ODS.Orders', 'load', 'End load', 'Succeeded', 2, '2027-01-05 17:40:19.578', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (25, '88faa4df-e16c-5c25-955b-38bf269dd5ac', NULL, NULL, 'Workflow', 'End Workflow', 'Succeeded', NULL, '2027-01-05 17:40:19.601', 'succeeded');
INSERT INTO "Monitoring.LS_Trans" VALUES (26, '01ca1358-a474-5e72-b846-5d793f580fb3', NULL, NULL, 'Workflow', 'Start workflow', 'Succeeded', 1, '2027-01-05 17:40:19.641', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (27, '01ca1358-a474-5e72-b846-5d793f580fb3', 4, 'ODS.Orders', 'Maintenance', 'Rollback script', 'Succeeded', NULL, '2027-01-05 17:40:19.709', 'BEGIN IMMEDIATE;
DELETE FROM "ODS.Orders" WHERE strftime(''%Y-%m-%d %H:%M:%f'', "ETL_Date") > ''2027-01-05 17:40:18.999'';
UPDATE "ODS.Orders" SET "ETL_EndDate" = ''2999-01-01 00:00:00'', "IsCurrent" = 1 WHERE strftime(''%Y-%m-%d %H:%M:%f'', "ETL_Date") <= ''2027-01-05 17:40:18.999'' AND strftime(''%Y-%m-%d %H:%M:%f'', "ETL_EndDate") > ''2027-01-05 17:40:18.999'' AND "IsCurrent" = 0 AND strftime(''%Y-%m-%d %H:%M:%f'', "ETL_EndDate") < ''2079-01-01'';
DELETE FROM "LoadManagement.SurrogateKeys" WHERE TableId = 1 AND IssuedAt > ''2027-01-05 17:40:18.999'';
UPDATE "LoadManagement.UsedTables" SET LatestRecord = ''1'' WHERE TableId = 1;
COMMIT');
INSERT INTO "Monitoring.LS_Trans" VALUES (28, '01ca1358-a474-5e72-b846-5d793f580fb3', 4, 'ODS.Orders', 'Maintenance', 'Rows removed', 'Succeeded', 2, '2027-01-05 17:40:19.709', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (29, '01ca1358-a474-5e72-b846-5d793f580fb3', 4, 'ODS.Orders', 'Maintenance', 'Rows reopened', 'Succeeded', 1, '2027-01-05 17:40:19.709', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (30, '01ca1358-a474-5e72-b846-5d793f580fb3', 4, 'ODS.Orders', 'Maintenance', 'Surrogate keys removed', 'Succeeded', 1, '2027-01-05 17:40:19.709', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (31, '01ca1358-a474-5e72-b846-5d793f580fb3', 4, 'ODS.Orders', 'Maintenance', 'Staged rows discarded', 'Succeeded', 0, '2027-01-05 17:40:19.709', NULL);
INSERT INTO "Monitoring.LS_Trans" VALUES (32, '01ca1358-a474-5e72-b846-5d793f580fb3', 4, 'ODS.Orders', 'Maintenance', 'Watermark', 'Succeeded', NULL, '2027-01-05 17:40:19.709', '2 to 1');
INSERT INTO "Monitoring.LS_Trans" VALUES (33, '01ca1358-a474-5e72-b846-5d793f580fb3', NULL, NULL, 'Workflow', 'End Workflow', 'Succeeded', NULL, '2027-01-05 17:40:19.789', 'succeeded');
CREATE INDEX "Monitoring.LS_Trans.IX_WorkflowID" ON "Monitoring.LS_Trans" (WorkflowID);
CREATE INDEX "Monitoring.LS_Trans.IX_DateTime" ON "Monitoring.LS_Trans" (DateTime);
CREATE TABLE "Maintenance.HealthFinding" (
  "FindingId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "TableId" INTEGER NULL,
  "SolutionID" TEXT NOT NULL,
  "Outcome" TEXT NOT NULL,
  "Target" TEXT NULL,
  "Message" TEXT NOT NULL,
  "Fix" TEXT NOT NULL,
  "CheckedAt" DATETIME NOT NULL,
  CONSTRAINT CK_HealthFinding_Outcome CHECK (UPPER("Outcome") IN ('ERROR', 'WARNING'))
);
CREATE INDEX "Maintenance.HealthFinding.IX_TableId" ON "Maintenance.HealthFinding" (TableId);
CREATE TABLE "Monitoring.Audit" (
  "AuditId" INTEGER PRIMARY KEY AUTOINCREMENT,
  "DateTime" DATETIME NOT NULL,
  "Actor" TEXT NOT NULL,
  "Action" TEXT NOT NULL,
  "Target" TEXT NULL,
  "Detail" TEXT NOT NULL
);
INSERT INTO "Monitoring.Audit" VALUES (1, '2027-01-05 17:40:18.116', 'tester (command line)', 'table', 'ODS.Orders', '{"before":null,"after":{"table":"ODS.Orders","source":"default","mode":"off","key":["Id"],"loadType":"DELTA","deltaColumn":"Modified","surrogate":true,"keepStage":false,"stageSchema":"STAGE","rowId":"Orders_RowID","validFrom":"ETL_Date","validTo":"ETL_EndDate","currentFlag":"IsCurrent","openValue":"2999-01-01 00:00:00","timeBasis":"load"}}');
INSERT INTO "Monitoring.Audit" VALUES (2, '2027-01-05 17:40:18.540', 'tester (command line)', 'table', 'ODS.Orders', '{"before":{"table":"ODS.Orders","source":"default","mode":"off","key":["Id"],"loadType":"DELTA","deltaColumn":"Modified","watermark":"1","surrogate":true,"keepStage":false,"stageSchema":"STAGE","rowId":"Orders_RowID","validFrom":"ETL_Date","validTo":"ETL_EndDate","currentFlag":"IsCurrent","openValue":"2999-01-01 00:00:00","timeBasis":"load"},"after":{"table":"ODS.Orders","source":"default","mode":"BUSINESS","retention":"10 YEAR","column":"Day","key":["Id"],"loadType":"DELTA","deltaColumn":"Modified","watermark":"1","surrogate":true,"keepStage":false,"stageSchema":"STAGE","rowId":"Orders_RowID","validFrom":"ETL_Date","validTo":"ETL_EndDate","currentFlag":"IsCurrent","openValue":"2999-01-01 00:00:00","timeBasis":"load"}}');
INSERT INTO "Monitoring.Audit" VALUES (3, '2027-01-05 17:40:18.573', 'tester (command line)', 'setting', NULL, '{"setting":"ArchivingPurgeEnabled","before":"0","after":"1"}');
INSERT INTO "Monitoring.Audit" VALUES (4, '2027-01-05 17:40:19.084', 'tester (command line)', 'purge', 'ODS.Orders', '{"condition":"strftime(''%Y-%m-%d %H:%M:%f'', \"Day\") < ''2017-01-05''","file":"archive/default/ODS/Orders/2027/01/Orders-20270105T174018Z-3_0001-a91eff0c4c552baa.parquet","rows":1,"digest":"e85461d516cbfdbbaeb438a92517d766396e94432ffcbc0a68289ebd84ec26f2","run":"1f93c055-104e-5756-b26f-69b46edfbac5"}');
INSERT INTO "Monitoring.Audit" VALUES (5, '2027-01-05 17:40:19.710', 'tester (command line)', 'rollback', 'ODS.Orders', '{"moment":"2027-01-05T17:40:18.999Z","removed":2,"reopened":1,"reason":null,"run":"01ca1358-a474-5e72-b846-5d793f580fb3"}');
CREATE TRIGGER "Monitoring.Audit_NoUPDATE" BEFORE UPDATE ON "Monitoring.Audit" BEGIN SELECT RAISE(ABORT, 'Monitoring.Audit is append-only'); END;
CREATE TRIGGER "Monitoring.Audit_NoDELETE" BEFORE DELETE ON "Monitoring.Audit" BEGIN SELECT RAISE(ABORT, 'Monitoring.Audit is append-only'); END;
CREATE VIEW "LoadManagement.vwExtractor" AS
SELECT Source, SourceSchema, SourceTable, Target, TargetSchema AS TargetSchemaHIS,
  StageSchema AS TargetSchemaSTAGE, LoadType, DeltaColumn, LatestRecord, LoadFilter, keepStage,
  CASE WHEN ArchivingMode IS NOT NULL THEN ArchivingScript END AS ArchivingScript
FROM "LoadManagement.UsedTables" WHERE Active = 1;
CREATE VIEW "Monitoring.vwMonitor" AS
SELECT l.WorkFlow AS [Workflow ID], l.RowId AS [Pipeline ID], l.Source AS [Source system],
  l.TargetTable AS [Target], l.StartedAt AS [DateTime], l.StartedBy AS [Started by], l.LoadType,
  l.ETLDate AS [ETL Date], l.StartedAt AS [Start load], l.FinishedAt AS [End load],
  (strftime('%s', l.FinishedAt) - strftime('%s', l.StartedAt)) AS [Runtime sec: Pipeline], l.CopiedRows AS [Copied rows], l.NewRows AS [New rows],
  l.DeltaRows AS [Delta rows], l.DeletedRows AS [Deleted rows], l.BlockedRows AS [Blocked rows],
  l.LoadStatus AS [Status], CASE WHEN EXISTS (SELECT 1 FROM "LoadManagement.LoadLog" n WHERE n.TableId = l.TableId AND n.RowId > l.RowId) THEN 0 ELSE 1 END AS [LatestLoad],
  CASE WHEN l.DeletedByProcessID IS NULL THEN 0 ELSE 1 END AS [Deleted], d.AppUSer AS [Deleted by], d.DateTo AS [Deleted on]
FROM "LoadManagement.LoadLog" l
LEFT JOIN "LoadManagement.DeletedLoads" d ON d.ProcessID = l.DeletedByProcessID;
CREATE VIEW "Monitoring.vwLoads" AS
SELECT 'load' AS [Process], l.WorkFlow AS [WorkflowID], l.TargetTable AS [Target], l.LoadType,
  l.StartedAt AS [DateTime], l.StartedAt AS [Start load], l.FinishedAt AS [End load],
  (strftime('%s', l.FinishedAt) - strftime('%s', l.StartedAt)) AS [Runtime sec], l.CopiedRows AS [Copied rows], l.NewRows AS [New rows],
  l.DeltaRows AS [Delta rows], l.DeletedRows AS [Deleted rows], l.LoadStatus AS [Status], l.LatestRecord,
  CASE WHEN EXISTS (SELECT 1 FROM "LoadManagement.LoadLog" n WHERE n.TableId = l.TableId AND n.RowId > l.RowId) THEN 0 ELSE 1 END AS [LatestLoad],
  CASE WHEN l.DeletedByProcessID IS NULL THEN 0 ELSE 1 END AS [Deleted], d.AppUSer AS [Deleted by], d.DateTo AS [Deleted on]
FROM "LoadManagement.LoadLog" l
LEFT JOIN "LoadManagement.DeletedLoads" d ON d.ProcessID = l.DeletedByProcessID
UNION ALL
SELECT 'Archiving', k.RunId, k.Target, 'ARCHIVING', r.StartedAt, k.StartedAt, k.FinishedAt, (strftime('%s', k.FinishedAt) - strftime('%s', k.StartedAt)),
  k.RowsCopied, 0, 0, k.RowsDeleted, UPPER(k.State), NULL, 0, 0, NULL, NULL
FROM "LoadManagement.RunTable" k JOIN "LoadManagement.Run" r ON r.RunId = k.RunId WHERE r.Kind = 'archive';
CREATE VIEW "Monitoring.vwWorkflow" AS
SELECT 'Workflow' AS [Process], r.RunId AS [WorkflowID], r.Kind, r.StartedBy AS [Started by],
  r.StartedAt AS [Start workflow], r.FinishedAt AS [End Workflow], (strftime('%s', r.FinishedAt) - strftime('%s', r.StartedAt)) AS [Runtime sec],
  (SELECT COUNT(*) FROM "LoadManagement.RunTable" k WHERE k.RunId = r.RunId) AS [Tables],
  COALESCE((SELECT SUM(k.RowsCopied) FROM "LoadManagement.RunTable" k WHERE k.RunId = r.RunId), l.CopiedRows) AS [CopiedRows],
  (SELECT SUM(k.RowsDeleted) FROM "LoadManagement.RunTable" k WHERE k.RunId = r.RunId) AS [DeletedRows],
  l.LatestRecord, l.ETLDate,
  CASE WHEN EXISTS (SELECT 1 FROM "LoadManagement.Run" n WHERE n.Kind = r.Kind AND n.StartedAt > r.StartedAt) THEN 0 ELSE 1 END AS [LatestLoad],
  UPPER(r.State) AS [status], r.TierState, r.Error
FROM "LoadManagement.Run" r LEFT JOIN "LoadManagement.LoadLog" l ON l.WorkFlow = r.RunId AND l.LoadStatus = 'SUCCEEDED';
CREATE VIEW "Maintenance.vwYresChecks" AS
SELECT '7 Archiving' AS [Group], SolutionID, Outcome, Target, Message, Fix, CheckedAt
FROM "Maintenance.HealthFinding";
CREATE TABLE "STAGE.Orders" (Id int, Amount int, Day date, Modified int);
CREATE TABLE "ODS.Orders" (
  "Orders_RowID" INTEGER PRIMARY KEY AUTOINCREMENT,
  "Id" INTEGER NULL,
  "Amount" INTEGER NULL,
  "Day" DATETIME NULL,
  "Modified" INTEGER NULL,
  "ETL_Date" DATETIME NOT NULL,
  "ETL_EndDate" DATETIME NOT NULL,
  "KeyHash" BLOB NOT NULL,
  "RowHash" BLOB NOT NULL,
  "Delta" TEXT NOT NULL,
  "IsCurrent" INTEGER NOT NULL
);
INSERT INTO "ODS.Orders" VALUES (2, 2, 20, '2026-01-01', 1, '2027-01-05 17:40:18.000', '2999-01-01 00:00:00', X'CD92C97D584BB5A409E78CFF71E5AF4F0B712F842895148E84D7E7B8B150CBC111C6B45177AF78877AB947DFDF98DE17DAB2D8A405DF4BFE12D32CA3B88D85E7', X'F0D1E657D903250DB86F9C85CBE2CC11A7980F1E9B2AC5822710647295453860AAE2DF60B4AE20481EBDBBD50FF63878BFD49BA23761DA9DAC9BDC1BF55D52C2', 'N', 1);
CREATE INDEX "ODS.Orders.IX_Key" ON "ODS.Orders" (KeyHash, IsCurrent);
CREATE INDEX "ODS.Orders.IX_ETL_Date" ON "ODS.Orders" (strftime('%Y-%m-%d %H:%M:%f', ETL_Date));
CREATE INDEX "ODS.Orders.IX_ETL_EndDate" ON "ODS.Orders" (strftime('%Y-%m-%d %H:%M:%f', ETL_EndDate));
CREATE VIEW "STAGE.Orders_Admitted" AS
SELECT "Id", "Amount", "Day", "Modified" FROM "STAGE.Orders"
WHERE CASE WHEN (strftime('%Y-%m-%d %H:%M:%f', "Day") < '2017-01-05') THEN 1 ELSE 0 END = 0
  AND json_extract('0', COALESCE((SELECT MAX('Tidemark: this view is out of date; run tidemark archive') FROM "LoadManagement.ArchiveLog" m WHERE m.TableId = 1 AND m.ArchivingMode = 'BUSINESS' AND m.ConditionKey NOT IN ('880b161ad4cc9cbe', '')), '$')) = 0;
CREATE VIRTUAL TABLE "LoadManagement.Lake_a91eff0c4c552baa" USING tidemark_lake(11);
CREATE VIEW "ODS.Orders_IncArchive" AS
WITH tidemark_archived AS (
SELECT
  r.c0 AS "Orders_RowID",
  r.c1 AS "Id",
  r.c2 AS "Amount",
  r.c3 AS "Day",
  r.c4 AS "Modified",
  r.c5 AS "ETL_Date",
  r.c6 AS "ETL_EndDate",
  r.c7 AS "KeyHash",
  r.c8 AS "RowHash",
  r.c9 AS "Delta",
  r.c10 AS "IsCurrent"
FROM (SELECT f.* FROM "LoadManagement.ArchiveFile" f WHERE f.TableId = 1 AND f.State = 'purged' AND f.Layout = 'a91eff0c4c552baa') f CROSS JOIN "LoadManagement.Lake_a91eff0c4c552baa"(f.Path, f.FileRows, f.FileBytes, f.Digest) r
), tidemark_starts AS (
SELECT "KeyHash", strftime('%Y-%m-%d %H:%M:%f', "ETL_Date") AS tidemark_start,
  LEAD(MIN("ETL_Date")) OVER (PARTITION BY "KeyHash" ORDER BY strftime('%Y-%m-%d %H:%M:%f', "ETL_Date")) AS tidemark_next
FROM (SELECT "KeyHash", "ETL_Date" FROM "ODS.Orders" UNION ALL SELECT "KeyHash", "ETL_Date" FROM tidemark_archived) v
WHERE "ETL_Date" IS NOT NULL
GROUP BY "KeyHash", strftime('%Y-%m-%d %H:%M:%f', "ETL_Date")
)
SELECT "Orders_RowID", "Id", "Amount", "Day", "Modified", "ETL_Date", "ETL_EndDate", "KeyHash", "RowHash", "Delta", "IsCurrent"
FROM "ODS.Orders"
WHERE json_extract('0', COALESCE((SELECT MAX('Tidemark: this view is out of date; run tidemark archive') FROM "LoadManagement.ArchiveFile" f WHERE f.TableId = 1 AND f.State = 'purged' AND (f.Layout NOT IN ('a91eff0c4c552baa'))), '$')) = 0
UNION ALL
SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
WHERE json_extract('0', COALESCE((SELECT MAX('Tidemark: this view is out of date; run tidemark archive') FROM "LoadManagement.ArchiveFile" f WHERE f.TableId = 1 AND f.State = 'purged' AND (f.Layout NOT IN ('a91eff0c4c552baa'))), '$')) = 1
UNION ALL
SELECT
  a."Orders_RowID",
  a."Id",
  a."Amount",
  a."Day",
  a."Modified",
  a."ETL_Date",
  CASE WHEN a."IsCurrent" = 1 AND n.tidemark_next IS NOT NULL THEN n.tidemark_next ELSE a."ETL_EndDate" END,
  a."KeyHash",
  a."RowHash",
  a."Delta",
  CASE WHEN a."IsCurrent" = 1 AND n.tidemark_next IS NOT NULL THEN 0 ELSE a."IsCurrent" END
FROM tidemark_archived a
LEFT JOIN tidemark_starts n ON n."KeyHash" = a."KeyHash" AND n.tidemark_start = strftime('%Y-%m-%d %H:%M:%f', a."ETL_Date");
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES ('LoadManagement.UsedTables', 1);
INSERT INTO sqlite_sequence VALUES ('Monitoring.Audit', 5);
INSERT INTO sqlite_sequence VALUES ('LoadManagement.RunTable', 4);
INSERT INTO sqlite_sequence VALUES ('Monitoring.LS_Trans', 33);
INSERT INTO sqlite_sequence VALUES ('ODS.Orders', 4);
INSERT INTO sqlite_sequence VALUES ('LoadManagement.SurrogateKeys', 3);
INSERT INTO sqlite_sequence VALUES ('LoadManagement.LoadLog', 2);
INSERT INTO sqlite_sequence VALUES ('LoadManagement.ArchiveLayout', 1);
INSERT INTO sqlite_sequence VALUES ('LoadManagement.ArchiveFile', 1);
INSERT INTO sqlite_sequence VALUES ('LoadManagement.ArchiveLog', 1);
INSERT INTO sqlite_sequence VALUES ('LoadManagement.DeletedLoads', 1);
