CREATE PROCEDURE [LoadManagement].[spBeginLoad]
  @Target nvarchar(300),
  @StartedBy nvarchar(400) = NULL,
  @Minutes int = 240
AS
BEGIN
  SET NOCOUNT ON;
  SET XACT_ABORT ON;
  DECLARE @TableId bigint, @Matches int, @Message nvarchar(2000), @Now datetime2(3), @Last datetime2(3);
  DECLARE @Token uniqueidentifier = NEWID(), @Stamp datetime2(3);
  SET @StartedBy = COALESCE(@StartedBy, SUSER_SNAME());

  SELECT @TableId = MIN(TableId), @Matches = COUNT(*) FROM [LoadManagement].[UsedTables]
  WHERE Active = 1 AND (CONCAT(TargetSchema, N'.', Target) = @Target OR Target = @Target);
  IF @Matches <> 1
  BEGIN
    SET @Message = CONCAT(@Matches, N' Tidemark tables are called ', @Target, N'; give schema.name of an added table');
    THROW 50001, @Message, 1;
  END

  BEGIN TRANSACTION;
  -- A run's lease is free once its table is no longer at work, and a loader's once it has expired.
  UPDATE [LoadManagement].[TableLease]
  SET Fence = Fence + 1, Holder = @Token, Purpose = N'load', Actor = @StartedBy,
    ExpiresAt = DATEADD(minute, @Minutes, SYSUTCDATETIME())
  WHERE TableNumber = @TableId AND (Holder IS NULL OR ExpiresAt < SYSUTCDATETIME() OR (ExpiresAt IS NULL AND NOT EXISTS (
    SELECT 1 FROM [LoadManagement].[RunTable] k
    WHERE k.TableId = @TableId AND k.State IN (N'queued', N'running') AND k.AliveUntil >= SYSUTCDATETIME())));
  IF @@ROWCOUNT = 0
  BEGIN
    SELECT @Message = CONCAT(@Target, N' is held by the ', Purpose, N' of ', Actor, N'; try again when that has ended')
    FROM [LoadManagement].[TableLease] WHERE TableNumber = @TableId;
    COMMIT;
    THROW 50002, @Message, 1;
  END

  UPDATE [LoadManagement].[LoadLog] SET LoadStatus = N'FAILED', Error = N'It did not end within its lease.'
  WHERE TableId = @TableId AND LoadStatus = N'RUNNING';

  -- Each load has a second to itself, so that a rollback can tell any two apart.
  SELECT @Last = MAX(COALESCE(FinishedAt, ETLDate)) FROM [LoadManagement].[LoadLog] WHERE TableId = @TableId;
  WHILE @Stamp IS NULL OR (@Stamp <= @Last AND @Last < DATEADD(second, 2, @Stamp))
  BEGIN
    SET @Now = SYSUTCDATETIME();
    SET @Stamp = DATEADD(millisecond, -DATEPART(millisecond, @Now), @Now);
  END

  INSERT INTO [LoadManagement].[LoadLog] (TableId, Source, TargetTable, LoadType, WorkFlow, StartedBy, ETLDate,
    StartedAt, LoadStatus, CopiedRows, BlockedRows, NewRows, DeltaRows, DeletedRows, LatestRecordBefore)
  SELECT TableId, Source, CONCAT(TargetSchema, N'.', Target), LoadType, @Token, @StartedBy, @Stamp,
    @Now, N'RUNNING', 0, 0, 0, 0, 0, LatestRecord
  FROM [LoadManagement].[UsedTables] WHERE TableId = @TableId;
  COMMIT;

  SELECT RowId AS LoadId, ETLDate AS ETL_Date, LatestRecordBefore AS LatestRecord
  FROM [LoadManagement].[LoadLog] WHERE WorkFlow = @Token;
END
