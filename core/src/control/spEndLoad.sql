CREATE PROCEDURE [LoadManagement].[spEndLoad]
  @Target nvarchar(300),
  @LoadId bigint = NULL,
  @Error nvarchar(4000) = NULL,
  @LatestRecord nvarchar(4000) = NULL,
  @CopiedRows bigint = 0
AS
BEGIN
  SET NOCOUNT ON;
  SET XACT_ABORT ON;
  DECLARE @TableId bigint, @Token uniqueidentifier, @Message nvarchar(2000);

  SELECT @TableId = l.TableId, @Token = l.WorkFlow
  FROM [LoadManagement].[LoadLog] l JOIN [LoadManagement].[UsedTables] t ON t.TableId = l.TableId
  WHERE l.LoadStatus = N'RUNNING' AND (@LoadId IS NULL OR l.RowId = @LoadId)
    AND (CONCAT(t.TargetSchema, N'.', t.Target) = @Target OR t.Target = @Target);

  BEGIN TRANSACTION;
  UPDATE [LoadManagement].[TableLease] SET Fence = Fence + 1, Holder = NULL, ExpiresAt = NULL
  WHERE TableNumber = @TableId AND Holder = @Token;
  IF @@ROWCOUNT = 0
  BEGIN
    COMMIT;
    SET @Message = CONCAT(N'No load of ', @Target, N' holds its lease: it has ended, or it ran past @Minutes. ',
      N'Check the table before loading again.');
    THROW 50003, @Message, 1;
  END

  IF @Error IS NULL AND @LatestRecord IS NOT NULL
    UPDATE [LoadManagement].[UsedTables] SET LatestRecord = @LatestRecord WHERE TableId = @TableId;
  UPDATE [LoadManagement].[LoadLog]
  SET LoadStatus = CASE WHEN @Error IS NULL THEN N'SUCCEEDED' ELSE N'FAILED' END, Error = @Error,
    FinishedAt = SYSUTCDATETIME(), CopiedRows = @CopiedRows,
    LatestRecord = (SELECT t.LatestRecord FROM [LoadManagement].[UsedTables] t WHERE t.TableId = @TableId)
  WHERE WorkFlow = @Token;
  COMMIT;
END
